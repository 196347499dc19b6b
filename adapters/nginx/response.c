/* The header filter, which adds the rate limit headers to any response to a checked request. */
#include "request.h"

static ngx_http_output_header_filter_pt next_filter;

static bool is_named(const ngx_table_elt_t *line, ratemap_text name)
{
    return line->key.len == name.length && line->hash &&
           ngx_strncasecmp(line->key.data, (u_char *)name.start, name.length) == 0;
}

static ngx_table_elt_t *find_line(ngx_list_t *lines, const ratemap_header_line *ours, size_t count)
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

/* Removes the application's lines that ours replace, and those of ours that are not wanted. Returns
 * how many of ours remain. */
static NEVER_INLINE size_t merge(ngx_list_t *theirs, ratemap_header_line *ours, size_t count)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX] = {0};
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        headers[i].name = ours[i].name.start;
        *ngx_cpymem(headers[i].value, ours[i].value.start, ours[i].value.length) = '\0';
    }
    ratemap_merge_headers(headers, count, headers_next_in_list, theirs, actions);
    for (size_t i = 0; i < count; i++) {
        for (ngx_table_elt_t *line;
             actions[i] == RATEMAP_HEADER_REPLACE && (line = find_line(theirs, &ours[i], 1));)
            line->hash = 0;
        if (actions[i] != RATEMAP_HEADER_SKIP)
            ours[kept++] = ours[i];
    }
    return kept;
}

static NEVER_INLINE bool add_headers(ngx_http_request_t *r, const struct request_state *state)
{
    ngx_list_t *lines = &r->headers_out.headers;
    ratemap_header_line ours[RATEMAP_HEADERS_MAX];
    char *values = ngx_pnalloc(r->pool, RATEMAP_HEADER_VALUES_SIZE);

    if (!values)
        return false;

    /* A delay or a slow upstream may have separated the response from the decision. */
    int64_t elapsed_ns = (int64_t)(ngx_current_msec - state->decided_at_ms) * NS_PER_MS;
    size_t count = ratemap_worker_header_lines(state->check, elapsed_ns, ours, values);

    if (find_line(lines, ours, count))
        count = merge(lines, ours, count);
    for (const ratemap_header_line *own = ours; own < ours + count; own++) {
        ngx_table_elt_t *line = ngx_list_push(lines);
        if (!line)
            return false;
        *line = (ngx_table_elt_t){.hash = 1,
                                  .key = {own->name.length, (u_char *)own->name.start},
                                  .value = {own->value.length, (u_char *)own->value.start}};
    }
    return true;
}

static ngx_int_t filter_header(ngx_http_request_t *r)
{
    if (r == rewriting_request) {
        ngx_int_t status = return_directive_intercept(r);
        if (status != NGX_OK)
            return status;
    }

    const struct request_state *state = state_of(r);
    if (state && state->check->has_headers && r == r->main && !add_headers(r, state))
        return NGX_ERROR;
    return next_filter(r);
}

void response_install(void)
{
    next_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = filter_header;
}
