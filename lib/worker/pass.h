/* What the slow path shares between routes, rules and descriptors. */
#pragma once

#include "worker/request_state.h"

/* One pass over a request. A function that returns an error has filled `cause`. */
struct pass {
    ratemap_worker *worker;
    const ratemap_worker_request *request;
    const ratemap_worker_ref *ref;
    uint64_t epoch;
    struct request_state *state; /* NULL until it is allocated */
    bool logs;                   /* the caller gave no `error` */
    bool is_reported;            /* `cause` has been logged, or must not be */
    bool is_out_of_memory;
    ratemap_error cause;
};

static inline int pass_describe_error(struct pass *pass, const ratemap_policy *policy, int status)
{
    if (unlikely(status < 0)) {
        pass->is_reported = false;
        ratemap_worker_describe_error(pass->worker, pass->ref, policy, status, &pass->cause);
    }
    return status;
}

/* Allocates `state`, and copies the requests to it. Nothing is cleared: the caller sets the result,
 * and the check fills in the decisions. */
bool pass_create_state(struct pass *pass, const ratemap_request *requests, size_t count);

/* Decides a request whose client is banned or allowed, and sets `status`. Otherwise returns false.
 */
bool pass_decide_by_address(struct pass *pass, const ratemap_http_request *http, int *status);
