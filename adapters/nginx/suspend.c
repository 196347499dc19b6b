/* Suspends a request during a delay or a wait for Redis or a permit.
 *
 * The timer is on the connection's write event, which exists for each HTTP/2 stream too. nginx
 * removes the timer if the request ends, and clears `delayed` when the timer fires.
 */
#include "request.h"

ngx_int_t suspend_request(ngx_http_request_t *r, int64_t wait_ms,
                          ngx_http_event_handler_pt on_event)
{
    ngx_connection_t *connection = r->connection;

    if (ngx_handle_read_event(connection->read, 0) != NGX_OK)
        return request_fail();

    /* If `return` is discarding the body, that handler already detects a disconnect. */
    if (!r->discard_body)
        r->read_event_handler = ngx_http_test_reading;
    r->write_event_handler = on_event;

    /* A disconnect that arrived together with the request causes no further event. */
    if (connection->read->pending_eof) {
        ngx_post_event(connection->read, &ngx_posted_events);
    }

    ngx_time_update(); /* the cached time is from when the worker woke up */
    connection->write->delayed = 1;
    ngx_add_timer(connection->write, (ngx_msec_t)ngx_min(ngx_max(wait_ms, 1), INT32_MAX));
    return NGX_DONE;
}

void suspend_continue(ngx_http_request_t *r, ngx_int_t result)
{
    if (result == NGX_DECLINED)
        ngx_http_core_run_phases(r);
    else if (result != NGX_DONE)
        ngx_http_finalize_request(r, result);
}

void suspend_resume(ngx_http_request_t *r, ngx_http_handler_pt next)
{
    ngx_connection_t *connection = r->connection;

    if (connection->write->delayed) {
        if (ngx_handle_write_event(connection->write, 0) != NGX_OK)
            ngx_http_finalize_request(r, request_fail());
        return;
    }

    if (!r->discard_body)
        r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ngx_http_core_run_phases;

    ngx_int_t result = NGX_DECLINED;
    if (ngx_handle_read_event(connection->read, 0) != NGX_OK)
        result = request_fail();
    else if (next)
        result = next(r);
    suspend_continue(r, result);
}
