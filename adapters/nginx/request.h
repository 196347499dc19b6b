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

/* A check that must be ended, because it has permits, may get some, or awaits the response. */
struct held_check {
    ratemap_worker_check *check;
    ratemap_worker_ref *ref; /* the check's map */
    struct permits *permits; /* NULL until an upstream is abandoned */
    struct wrapped_upstream *upstreams;
    ngx_http_request_t *request;
};

struct request_state {
    ratemap_worker_check *check;
    ngx_msec_t decided_at_ms;
    struct held_check *held; /* or NULL */
    bool has_error_page;     /* for the status that the request was refused with */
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

/* Checks the routes again once they have asked for the body, and returns a result. If `body.start`
 * is NULL, the body cannot be had, and the library counts a key fallback. */
INTERNAL ngx_int_t request_check_body(ngx_http_request_t *r, ratemap_text body);

/* The same for a body that passed the limit while it was read. It always returns a status. */
INTERNAL ngx_int_t request_refuse_large_body(ngx_http_request_t *r);

/* Reads the body without blocking the worker, calls one of those two, and returns a result. */
INTERNAL ngx_int_t body_read_and_check(ngx_http_request_t *r);

/* Counts a request that the module cannot go on with, and returns the status to respond with. */
INTERNAL ngx_int_t request_fail(void);

/* Suspends a request without blocking the worker, and returns a result. `on_event` must call
 * suspend_resume. If the client disconnects during the wait, the request ends with status 499. */
INTERNAL ngx_int_t suspend_request(ngx_http_request_t *r, int64_t wait_ms,
                                   ngx_http_event_handler_pt on_event);

/* If the wait is over, calls `next` and acts on its result. A NULL `next` gives NGX_DECLINED. */
INTERNAL void suspend_resume(ngx_http_request_t *r, ngx_http_handler_pt next);

/* Acts on a result for a suspended request. NGX_DECLINED runs the interrupted phase again. */
INTERNAL void suspend_continue(ngx_http_request_t *r, ngx_int_t result);

/* The library's callbacks, for an ngx_list_t of header lines and for a request. */
INTERNAL ratemap_next_header headers_next_in_list, headers_next_in_request;

/* Settles a request by its status and headers as they are now. Only the first call counts. */
INTERNAL void settle_request(ngx_http_request_t *r, ratemap_worker_check *check);

/* For a response to a request without a state. Logs once if a route would have charged it. */
INTERNAL void settle_warn_if_missed(ngx_http_request_t *r, ngx_uint_t status);

/* These two finish the header filter's work, and return its result. */
INTERNAL ngx_int_t settle_and_send(ngx_http_request_t *r, ratemap_worker_check *check,
                                   ngx_http_output_header_filter_pt send_header);
INTERNAL ngx_int_t refusal_send(ngx_http_request_t *r, const struct request_state *state,
                                ngx_http_output_header_filter_pt send_header);

/* Whether nginx will answer this status with an `error_page`. */
INTERNAL bool refusal_has_error_page(const ngx_http_request_t *r, ngx_int_t status);

/* Sets `held` in the state. Returns false, and ends the check at once, if memory runs out. */
INTERNAL bool permits_end_with_request(ngx_http_request_t *r, struct request_state *state);

/* The time until the request's last permit expires. It is not positive if there is no permit. */
INTERNAL int64_t permits_left_ms(const struct request_state *state);

/* The permits are released once the request has ended and every reference has been released.
 * Retaining returns NULL if memory runs out. */
INTERNAL struct permits *permits_retain(struct held_check *held);
INTERNAL void permits_release(struct permits *permits);

/* Makes the upstream of the current location keep the permits while it works. Returns false if
 * memory runs out. */
INTERNAL bool upstream_watch(ngx_http_request_t *r);

/* Takes the connection from an upstream that nginx is abandoning, if the request has permits. */
INTERNAL void drain_start(ngx_http_upstream_t *u, const struct request_state *state);

/* The request whose rewrite directives are running, or NULL. */
INTERNAL extern ngx_http_request_t *rewriting_request;

/* The header filter calls this for that request. Returns NGX_OK if the response may be sent, or
 * else the value that the filter must return instead of sending it. */
INTERNAL ngx_int_t return_directive_intercept(ngx_http_request_t *r);
