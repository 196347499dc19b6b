/* The state of a request, and the functions that run while nginx processes it.
 *
 * A request has at most one state, so it is charged once. The state cannot be the module's context,
 * because nginx clears that at each internal redirect. nginx keeps the variables and shares them
 * with subrequests, so the state is stored in a hidden variable.
 *
 * A "result" is NGX_DECLINED if the request may continue, NGX_DONE if it has been suspended, or
 * else the HTTP status to respond with.
 */
#pragma once

#include "module.h"

struct request_state {
    ratemap_worker_check *check;
    ngx_msec_t decided_at_ms;
};

/* The hidden variable's index in the configuration that is in effect. */
INTERNAL extern ngx_uint_t state_index;

static inline struct request_state *state_of(const ngx_http_request_t *r)
{
    return (struct request_state *)r->variables[state_index].data;
}

/* Checks a request against its location's directives, and returns a result. A subrequest and a
 * request that has already been checked always continue. */
INTERNAL ngx_int_t request_check(ngx_http_request_t *r);

/* Suspends a request without blocking the worker, and returns a result. `on_event` must call
 * suspend_resume. If the client disconnects during the wait, the request ends with status 499. */
INTERNAL ngx_int_t suspend_request(ngx_http_request_t *r, int64_t wait_ms,
                                   ngx_http_event_handler_pt on_event);

/* If the wait is over, calls `next` and acts on its result. NGX_DECLINED, or a NULL `next`, runs
 * the interrupted phase again. */
INTERNAL void suspend_resume(ngx_http_request_t *r, ngx_http_handler_pt next);

/* The request whose rewrite directives are running, or NULL. */
INTERNAL extern ngx_http_request_t *rewriting_request;

/* The header filter calls this for that request. Returns NGX_OK if the response may be sent, or
 * else the value that the filter must return instead of sending it. */
INTERNAL ngx_int_t return_directive_intercept(ngx_http_request_t *r);
