/* The header filter. It adds the rate limit headers to any response to a checked request, and
 * passes on one that must be settled or is a refusal. */
#include "find_header.h"
#include "request.h"

static ngx_http_output_header_filter_pt next_filter;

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
    if (!state && r->err_status >= NGX_HTTP_BAD_REQUEST)
        settle_warn_if_missed(r, r->err_status);
    if (!state || r != r->main)
        return next_filter(r);

    ratemap_worker_check *check = state->check;
    if (check->has_headers && !add_headers(r, state))
        return NGX_ERROR;
    if (check->needs_response)
        return settle_and_send(r, check, next_filter);
    return check->http_status ? refusal_send(r, state, next_filter) : next_filter(r);
}

void response_install(void)
{
    next_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = filter_header;
}
