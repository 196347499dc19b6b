/* Finds a header line by its name. This is inline, because every checked response runs it. */
#pragma once

#include "module.h"

static inline bool is_named(const ngx_table_elt_t *line, ratemap_text name)
{
    return line->key.len == name.length && line->hash &&
           ngx_strncasecmp(line->key.data, (u_char *)name.start, name.length) == 0;
}

/* The first line that has the name of one of `ours`, or NULL. */
static inline ngx_table_elt_t *find_line(ngx_list_t *lines, const ratemap_header_line *ours,
                                         size_t count)
{
    for (ngx_list_part_t *part = &lines->part; part; part = part->next) {
        for (ngx_table_elt_t *line = part->elts, *end = line + part->nelts; line < end; line++) {
            for (size_t i = 0; i < count; i++) {
                if (is_named(line, ours[i].name))
                    return line;
            }
        }
    }
    return NULL;
}
