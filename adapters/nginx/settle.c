/* Tells the library a request's response, for routes that charge or refund by it.
 *
 * The status is the one that the access log records, so that a replay of the log agrees.
 */
#include "request.h"

/* The upstream's own lines include those that proxy_hide_header keeps from the client. */
static bool next_header(void *request, const char *name, size_t *cursor, ratemap_text *value)
{
    static u_char digits[NGX_OFF_T_LEN];
    ngx_http_request_t *r = request;
    ngx_list_t *lines = &r->headers_out.headers;

    if (r->headers_out.content_length_n >= 0 && strcmp(name, "content-length") == 0) {
        u_char *end = ngx_sprintf(digits, "%O", r->headers_out.content_length_n);
        *value = (ratemap_text){(const char *)digits, (size_t)(end - digits)};
        return (*cursor)++ == 0;
    }
    if (r->upstream && !headers_next_in_list(lines, name, &(size_t){0}, value))
        lines = &r->upstream->headers_in.headers;
    return headers_next_in_list(lines, name, cursor, value);
}

void settle_request(ngx_http_request_t *r, ratemap_worker_check *check)
{
    ratemap_http_response response = {
        .size = sizeof response,
        .status = (int)(r->err_status ? r->err_status : r->headers_out.status),
        .next_header = next_header,
        .context = r,
    };

    ratemap_worker_respond(check, &response);
}

void settle_warn_if_missed(ngx_http_request_t *r, ngx_uint_t status)
{
    static bool has_warned;
    const struct location_conf *conf = ngx_http_get_module_loc_conf(r, ngx_http_ratemap_module);

    if (conf->mode != MODE_ROUTES || r->variables[state_index].len || r != r->main || has_warned)
        return;

    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    ratemap_http_request http = {sizeof http,
                                 text_of(r->method_name),
                                 text_of(r->unparsed_uri),
                                 r->connection->sockaddr,
                                 .next_header = headers_next_in_request,
                                 .context = r};
    ratemap_http_response response = {sizeof response, .status = (int)status};
    ratemap_match match;
    bool is_matched = ref && ratemap_route_match(ref->map, &http, &match) == RATEMAP_OK;

    for (size_t i = 0; is_matched && i < match.count && !has_warned; i++) {
        const ratemap_request *request = &match.requests[i];

        has_warned =
            (request->flags & RATEMAP_CHARGE_LATER) && ratemap_final_cost(request, &response) > 0;
        if (has_warned)
            ngx_log_error(
                NGX_LOG_ERR, r->connection->log, 0,
                "ratemap: route %s cannot charge this %ui, because nginx responded before "
                "the check, as it does for \"return 444\" and an invalid request",
                ratemap_route_name(ratemap_request_route(request)), status);
    }
    ratemap_worker_ref_release(ref);
}

/* The filters for ranges, slices and conditional requests run after ours. */
static bool may_change_status(const ngx_http_request_t *r)
{
    const ngx_http_headers_in_t *in = &r->headers_in;

    if (r->headers_out.status != NGX_HTTP_OK)
        return r->headers_out.status == NGX_HTTP_PARTIAL_CONTENT;
    return in->range || in->if_match || in->if_none_match || in->if_modified_since ||
           in->if_unmodified_since;
}

ngx_int_t settle_and_send(ngx_http_request_t *r, ratemap_worker_check *check,
                          ngx_http_output_header_filter_pt send_header)
{
    if (!may_change_status(r))
        settle_request(r, check);

    /* If a filter has turned the response into an error, that passes through here too. */
    ngx_int_t status = send_header(r);
    if (r->header_sent)
        settle_request(r, check);
    return status;
}
