/* The timer is that of the connection's write event, which HTTP/2 has for each stream. nginx itself
 * removes it if the request ends, and clears `delayed` when it fires.
 */
#include "suspend.h"

ngx_int_t wait_start(ngx_http_request_t *r, int64_t wait_ms, ngx_http_event_handler_pt on_event)
{
    ngx_connection_t *connection = r->connection;

    if (ngx_handle_read_event(connection->read, 0) != NGX_OK)
        return NGX_HTTP_INTERNAL_SERVER_ERROR;

    /* `return` may have begun to discard a body, and that notices a hang-up too. */
    if (!r->discard_body)
        r->read_event_handler = ngx_http_test_reading;
    r->write_event_handler = on_event;

    /* A hang-up that came with the request will bring no event of its own. */
    if (connection->read->pending_eof) {
        ngx_post_event(connection->read, &ngx_posted_events);
    }

    ngx_time_update(); /* or the wait would count from when the worker woke */
    connection->write->delayed = 1;
    ngx_add_timer(connection->write, (ngx_msec_t)ngx_min(ngx_max(wait_ms, 1), INT32_MAX));
    return NGX_DONE;
}

void wait_resume(ngx_http_request_t *r, ngx_http_handler_pt next)
{
    ngx_connection_t *connection = r->connection;

    if (connection->write->delayed) {
        if (ngx_handle_write_event(connection->write, 0) != NGX_OK)
            ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
        return;
    }

    if (!r->discard_body)
        r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ngx_http_core_run_phases;

    ngx_int_t answer = ngx_handle_read_event(connection->read, 0) == NGX_OK
                           ? next(r)
                           : NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (answer == NGX_DECLINED)
        ngx_http_core_run_phases(r);
    else if (answer != NGX_DONE)
        ngx_http_finalize_request(r, answer);
}
