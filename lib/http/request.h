/* Validates a ratemap_http_request and iterates over its headers. */
#pragma once

#include <ratemap.h>

#include "base/sized_struct.h"
#include "base/span.h"

static inline bool request_is_valid(const ratemap_http_request *request)
{
    bool is_readable = likely(request && request->size == sizeof *request) ||
                       (sized_is_valid(request, HTTP_REQUEST_SIZE_MIN) &&
                        sized_is_understood(request, sizeof *request));

    return is_readable && (request->flags & ~HTTP_REQUEST_FLAGS) == 0;
}

/* The flags of the checks that are made for the request. */
static inline uint32_t request_flags(const ratemap_http_request *request)
{
    return request->flags & CHECK_FLAGS;
}

static inline bool is_visible_ascii(char byte)
{
    return byte > ' ' && byte <= '~';
}

/* An iterator over the lines of one header. */
struct header_lines {
    const ratemap_http_request *request;
    const char *name;
    size_t cursor;
};

static inline bool header_next(struct header_lines *lines, struct span *value)
{
    const ratemap_http_request *request = lines->request;
    ratemap_text text;

    if (!request->next_header ||
        !request->next_header(request->context, lines->name, &lines->cursor, &text))
        return false;
    *value = span_from(text);
    if (value->length > 0 &&
        !(is_visible_ascii(value->start[0]) && is_visible_ascii(value->start[value->length - 1])))
        *value = span_trim(*value);
    return true;
}

/* The header's last line, or empty text. */
static inline struct span header_last(const ratemap_http_request *request, const char *name)
{
    struct header_lines lines = {request, name, 0};
    struct span last = {"", 0};

    for (struct span line; header_next(&lines, &line);)
        last = line;
    return last;
}
