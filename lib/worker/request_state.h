/* A request from its check to its end: the outcome, polling, headers and permits. */
#pragma once

#include "worker/maps.h"

/* One allocation holds this, the requests, their decisions if there are several, and the keys. */
struct request_state {
    ratemap_worker_check check;
    ratemap_worker *worker;
    uint64_t epoch; /* the worker's; 0 if the caller keeps the map open */
    void *context;
    int denial_status;
    bool fails_closed;
    bool is_refunded;
    bool has_several_routes;

    /* One bit for each request that its response has yet to settle; see end.c. The rest is set only
     * for a check that has had `needs_response`. */
    uint16_t unsettled;
    bool has_permits, needs_clock;
    int response_status; /* 0 until there is a response */
    int64_t admitted_ns; /* 0 unless `needs_clock` is set */
};

/* Sets all but the result, and the requests and decisions that follow the state in memory. */
static ALWAYS_INLINE void request_state_init(struct request_state *state, ratemap_worker *worker,
                                             const ratemap_worker_request *request,
                                             const ratemap_worker_ref *ref, uint64_t epoch,
                                             size_t count)
{
    ratemap_worker_check *check = &state->check;

    check->route = NULL;
    check->ref = (ratemap_worker_ref *)ref;
    check->count = count;
    check->requests = (ratemap_request *)(state + 1);
    check->each = count > 1 ? (ratemap_decision *)(check->requests + count) : &check->decision;
    state->worker = worker;
    state->epoch = epoch;
    state->context = request->context;
    state->denial_status = request->denial_status;
    state->fails_closed = request->flags & RATEMAP_BEGIN_FAIL_CLOSED;
    state->is_refunded = state->has_several_routes = false;
    state->unsettled = 0;
}

/* Completes the result of a check that has several routes or unsettled requests. */
void request_follow_routes(struct request_state *state);

/* Whether the map, and so the policies, the route and the ticket, can still be used. */
static inline bool request_has_map(const struct request_state *state)
{
    return state->epoch == 0 || state->epoch == state->worker->epoch;
}

/* Sets the outcome from a check's `status`, which is not an error. */
static inline void request_set_result(struct request_state *state, int status)
{
    ratemap_worker_check *check = &state->check;
    const ratemap_decision *decision = &check->decision;

    check->status = status;
    check->http_status = 0;
    check->has_decision = status != RATEMAP_PENDING && check->count > 0;
    check->needs_end = status == RATEMAP_PENDING;
    check->needs_response = false;
    check->wait_ns = 0;
    if (unlikely(status == RATEMAP_PENDING)) {
        check->outcome = RATEMAP_OUTCOME_PENDING;
        check->wait_ns = decision->retry_after_ns;
    } else if (status == RATEMAP_DENIED) {
        check->outcome = RATEMAP_OUTCOME_REJECTED;
        check->http_status = state->denial_status ? state->denial_status : 429;
    } else if (unlikely(check->count == 0)) {
        check->outcome = RATEMAP_OUTCOME_EXEMPT;
    } else {
        check->outcome = decision->delay_ns > 0 ? RATEMAP_OUTCOME_DELAYED : RATEMAP_OUTCOME_PASSED;
        check->wait_ns = decision->delay_ns;
        for (size_t i = 0; i < check->count; i++)
            check->needs_end |=
                (check->each[i].permit.opaque[0] | check->each[i].permit.opaque[1]) != 0;
    }
    if (unlikely(state->unsettled || state->has_several_routes) && check->has_decision)
        request_follow_routes(state);
    check->has_headers = check->has_decision && atomic_load(&check->ref->map->cached.headers) != 0;
}

/* Sets the outcome from an error. `cause` is copied to `error`, or logged if that is NULL. */
void request_set_error(struct request_state *state, const ratemap_error *cause,
                       ratemap_error *error);
