/* Reads a request's body for a route that has a key in it, and gives it to the handler again.
 *
 * The bytes are those that the client sent, without the chunked framing. The filter that replays
 * them sits just above the protocol filters, so SetInputFilter still applies to the handler's copy.
 */
#include "module.h"

static ap_filter_rec_t *replay_filter;

static apr_status_t read_more(request_rec *r, apr_bucket_brigade *brigade, struct body *body)
{
    apr_size_t length = RATEMAP_BODY_MAX + 1 - body->length;
    apr_status_t status = ap_get_brigade(r->proto_input_filters, brigade, AP_MODE_READBYTES,
                                         APR_BLOCK_READ, (apr_off_t)length);

    if (status == APR_SUCCESS)
        status = apr_brigade_flatten(brigade, body->bytes + body->length, &length);
    if (status == APR_SUCCESS) {
        body->length += length;
        body->has_end = !APR_BRIGADE_EMPTY(brigade) && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(brigade));
    }
    apr_brigade_cleanup(brigade);
    return status;
}

int body_read(request_rec *r, struct body *body)
{
    apr_bucket_brigade *brigade = apr_brigade_create(r->pool, r->connection->bucket_alloc);

    body->bytes = apr_palloc(r->pool, RATEMAP_BODY_MAX + 1);
    while (!body->has_end && body->length <= RATEMAP_BODY_MAX) {
        apr_status_t status = read_more(r, brigade, body);

        if (status != APR_SUCCESS) {
            ap_log_rerror(APLOG_MARK, APLOG_INFO, status, r, "cannot read the request's body");
            r->connection->keepalive = AP_CONN_CLOSE;
            *body = (struct body){0};
            return ap_map_http_request_error(status, HTTP_BAD_REQUEST);
        }
    }
    body_insert_filter(body, r);
    return OK;
}

static apr_status_t replay(ap_filter_t *filter, apr_bucket_brigade *brigade, ap_input_mode_t mode,
                           apr_read_type_e block, apr_off_t wanted)
{
    struct body *body = filter->ctx;
    const char *start = body->bytes + body->replayed;
    size_t left = body->length - body->replayed, length = left;

    if ((left == 0 && !body->has_end) || mode == AP_MODE_INIT || mode == AP_MODE_EATCRLF)
        return ap_get_brigade(filter->next, brigade, mode, block, wanted);

    if (mode == AP_MODE_GETLINE) {
        const char *newline = memchr(start, '\n', left);
        length = newline ? (size_t)(newline + 1 - start) : left;
    } else if (mode != AP_MODE_EXHAUSTIVE && wanted < (apr_off_t)left) {
        length = (size_t)wanted;
    }
    if (mode != AP_MODE_SPECULATIVE)
        body->replayed += length;

    apr_bucket_alloc_t *allocator = filter->c->bucket_alloc;
    if (length > 0)
        APR_BRIGADE_INSERT_TAIL(brigade, apr_bucket_heap_create(start, length, NULL, allocator));
    if (length == left && body->has_end)
        APR_BRIGADE_INSERT_TAIL(brigade, apr_bucket_eos_create(allocator));
    return APR_SUCCESS;
}

void body_register_filter(void)
{
    replay_filter = ap_register_input_filter("RATEMAP_BODY", replay, NULL, AP_FTYPE_PROTOCOL - 1);
}

void body_insert_filter(struct body *body, request_rec *r)
{
    if (!body->bytes)
        return;
    for (const ap_filter_t *filter = r->input_filters; filter; filter = filter->next) {
        if (filter->frec == replay_filter)
            return;
    }
    ap_add_input_filter_handle(replay_filter, body, r, r->connection);
}
