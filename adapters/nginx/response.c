/* The header filter, which adds the rate limit headers to any response to a checked request. */
#include "request.h"

static ngx_http_output_header_filter_pt next_filter;

/* A client would read two lines with the same name as a list, and these headers are not lists. */
static void remove_lines(ngx_list_t *lines, const ngx_str_t *names, size_t count)
{
    for (ngx_list_part_t *part = &lines->part; part; part = part->next) {
        for (ngx_table_elt_t *line = part->elts, *end = line + part->nelts; line < end; line++) {
            for (size_t i = 0; line->hash && i < count; i++) {
                if (line->key.len == names[i].len &&
                    ngx_strncasecmp(line->key.data, names[i].data, names[i].len) == 0)
                    line->hash = 0;
            }
        }
    }
}

static bool add_lines(ngx_http_request_t *r, const ratemap_header *headers, size_t count)
{
    ngx_str_t names[RATEMAP_HEADERS_MAX];

    for (size_t i = 0; i < count; i++)
        names[i] = string_of(headers[i].name);
    remove_lines(&r->headers_out.headers, names, count);

    for (size_t i = 0; i < count; i++) {
        ngx_str_t value = string_of(headers[i].value);
        value.data = ngx_pstrdup(r->pool, &value);

        ngx_table_elt_t *line = value.data ? ngx_list_push(&r->headers_out.headers) : NULL;
        if (!line)
            return false;
        *line = (ngx_table_elt_t){.hash = 1, .key = names[i], .value = value};
    }
    return true;
}

static NEVER_INLINE bool add_headers(ngx_http_request_t *r, const struct request_state *state)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    /* A delay or a slow upstream may have separated the response from the decision. */
    int64_t elapsed_ns = (int64_t)(ngx_current_msec - state->decided_at_ms) * NS_PER_MS;
    size_t count = ratemap_worker_headers(state->check, elapsed_ns, headers, RATEMAP_HEADERS_MAX);

    return count == 0 || add_lines(r, headers, count);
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
