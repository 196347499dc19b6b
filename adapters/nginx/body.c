/* Reads a request's body for a route that has a key in it.
 *
 * nginx reads the body as it would for an upstream, and keeps it for the content handler. The
 * library has already refused a Content-Length that is too large, and a filter stops any other body
 * as soon as it passes the limit.
 */
#include "request.h"

static ngx_http_request_body_filter_pt next_filter;

/* Set while nginx starts to read a body, and cleared if it has the whole body at once. */
static ngx_http_request_t *starting_request;

/* `return` and some content handlers discard the body before a later check can ask for it. */
static bool is_discarded(const ngx_http_request_t *r)
{
    const ngx_http_request_body_t *body = r->request_body;

    if (body)
        return !body->post_handler && !body->bufs;
#if NGX_HTTP_V2
    if (r->stream && r->stream->skip_data)
        return true;
#endif
    return r->discard_body || (r->headers_in.content_length && r->headers_in.content_length_n == 0);
}

static bool copy_buffer(const ngx_buf_t *buffer, u_char *to, size_t length)
{
    if (!ngx_buf_in_memory(buffer))
        return ngx_read_file(buffer->file, to, length, buffer->file_pos) == (ssize_t)length;
    memcpy(to, buffer->pos, length);
    return true;
}

/* Another module may have read the body, so it can have any length. */
static ngx_int_t check_with_body(ngx_http_request_t *r)
{
    const ngx_chain_t *first = r->request_body->bufs;
    size_t length = 0, copied = 0;

    for (const ngx_chain_t *link = first; link; link = link->next)
        length = (size_t)ngx_min((off_t)length + ngx_buf_size(link->buf), RATEMAP_BODY_MAX + 1);

    u_char *bytes = ngx_pnalloc(r->pool, length + 1);
    if (!bytes)
        return request_fail();
    for (const ngx_chain_t *link = first; link; link = link->next) {
        size_t more = (size_t)ngx_min(ngx_buf_size(link->buf), (off_t)(length - copied));

        if (more > 0 && !copy_buffer(link->buf, bytes + copied, more))
            return request_fail();
        copied += more;
    }

    ngx_int_t result = request_check_body(r, (ratemap_text){(const char *)bytes, length});
    ngx_pfree(r->pool, bytes);
    return result;
}

static void on_body(ngx_http_request_t *r)
{
    r->write_event_handler = ngx_http_core_run_phases;
    if (r == starting_request)
        starting_request = NULL;
    else
        suspend_continue(r, check_with_body(r));
}

ngx_int_t body_read_and_check(ngx_http_request_t *r)
{
    if (is_discarded(r))
        return request_check_body(r, (ratemap_text){0});

    starting_request = r;
    ngx_int_t status = ngx_http_read_client_request_body(r, on_body);
    bool is_read = !starting_request;
    starting_request = NULL;

    if (status >= NGX_HTTP_SPECIAL_RESPONSE)
        return status;
    r->main->count--; /* nginx adds a reference for a content handler, which would finalize it */
    return is_read ? check_with_body(r) : NGX_DONE;
}

/* The rest stays unread, so the connection cannot be used again, and an error page gets no body. */
static NEVER_INLINE ngx_int_t refuse(ngx_http_request_t *r)
{
    r->keepalive = 0;
    r->lingering_close = 1;
    r->read_event_handler = ngx_http_block_reading;
    r->request_body->bufs = NULL;
    r->headers_in.content_length_n = 0;
    return request_refuse_large_body(r);
}

/* nginx counts a chunked body in `content_length_n`, and that of a stream in `received`. */
static ngx_int_t filter_body(ngx_http_request_t *r, ngx_chain_t *chain)
{
    const ngx_http_request_body_t *body = r->request_body;

    if (body->post_handler == on_body &&
        ngx_max(r->headers_in.content_length_n, body->received) > RATEMAP_BODY_MAX)
        return refuse(r);
    return next_filter(r, chain);
}

void body_install(void)
{
    next_filter = ngx_http_top_request_body_filter;
    ngx_http_top_request_body_filter = filter_body;
}
