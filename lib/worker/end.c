/* The response to a request, and its end: settling it, and releasing or refunding what it holds.
 *
 * A request's bit in `unsettled` is cleared before it is settled, so that happens at most once.
 * None of this is in shared memory: a worker that dies leaves a charge standing, or never makes it.
 */
#include "handle/request_terms.h"
#include "handle/route_counters.h"
#include "http/settle.h"
#include "worker/report.h"
#include "worker/request_state.h"

#define END_FLAGS ((uint32_t)(RATEMAP_END_REFUND | RATEMAP_END_KEEP_PERMITS))

static void settle_one(struct request_state *state, size_t index,
                       const ratemap_http_response *response)
{
    const ratemap_worker_check *check = &state->check;
    const ratemap_request *request = &check->requests[index];
    bool lacks_cost = false;

    state->unsettled &= (uint16_t) ~(1U << index);

    int status = request_settle(request, &check->each[index], response, &lacks_cost);
    if (unlikely(lacks_cost) && request_is_first_of_route(check->requests, index)) {
        route_count_response_fallback(request_terms(request)->route);
        worker_log_response_fallback(state->worker, NULL, request_terms(request), true);
    }
    if (unlikely(status < 0)) {
        ratemap_error cause;

        worker_fail(state->worker, &cause, status, "policy \"%s\": %s", request->policy->name,
                    ratemap_strerror(status));
        worker_log_failure(state->worker, NULL, "cannot settle requests", &cause);
    }
}

/* The response time is known only at the end. It does not include the limiter's own delay. */
static NEVER_INLINE void settle(struct request_state *state, ratemap_http_response response,
                                bool is_end)
{
    const ratemap_worker_check *check = &state->check;

    response.status = state->response_status;
    response.elapsed_ns = 0;
    if (state->admitted_ns != 0)
        response.elapsed_ns = (int64_t)subtract_or_zero(
            subtract_or_zero((uint64_t)ratemap_now(check->ref->map), (uint64_t)state->admitted_ns),
            (uint64_t)check->decision.delay_ns);
    for (size_t i = 0; i < check->count; i++) {
        if ((state->unsettled >> i & 1) &&
            (is_end || request_terms(&check->requests[i])->settlement.source != COST_RESPONSE_TIME))
            settle_one(state, i, &response);
    }
}

int ratemap_worker_respond(ratemap_worker_check *check, const ratemap_http_response *response)
{
    struct request_state *state = (struct request_state *)check;

    if (!response_is_valid(response))
        return RATEMAP_ERR_ARGUMENT;
    if (!check || !check->needs_response || !request_has_map(state))
        return RATEMAP_OK;
    check->needs_response = false;
    state->response_status = response->status;
    for (size_t i = 0; i < check->count; i++) {
        if (settlement_changes_nothing(&request_terms(&check->requests[i])->settlement,
                                       response_status(response)))
            state->unsettled &= (uint16_t) ~(1U << i);
    }
    if (state->unsettled)
        settle(state, *response, false);
    check->needs_end = state->unsettled || state->has_permits;
    return RATEMAP_OK;
}

/* A refund removes the key's newest charges. It would remove another request's if this one was
 * never counted, has drained during a delay, or was a permit. */
static bool is_refundable(const ratemap_worker_check *check, const ratemap_decision *decision)
{
    ratemap_policy_info info = {.size = sizeof info};

    return decision->reason == RATEMAP_REASON_OK && check->decision.delay_ns == 0 &&
           ratemap_policy_describe(decision->policy, &info) == RATEMAP_OK && !info.is_in_flight;
}

static void end_admitted(struct request_state *state, uint32_t flags)
{
    const ratemap_worker_check *check = &state->check;

    if (check->needs_end && !(flags & RATEMAP_END_KEEP_PERMITS))
        ratemap_release_all(check->each, check->count);
    if (state->unsettled && !(flags & RATEMAP_END_REFUND))
        settle(state, (ratemap_http_response){.size = sizeof(ratemap_http_response)}, true);
    if (!(flags & RATEMAP_END_REFUND) || state->is_refunded)
        return;

    state->is_refunded = true;
    for (size_t i = 0; i < check->count; i++) {
        const ratemap_request *request = &check->requests[i];
        bool is_charged = !request_needs_response(request) ||
                          ((state->unsettled >> i & 1) && !(request->flags & RATEMAP_CHARGE_LATER));

        if (is_charged && is_refundable(check, &check->each[i]))
            ratemap_refund(request->policy, request->key, request->key_len, request->cost, NULL);
    }
    state->unsettled = 0;
}

int ratemap_worker_end(ratemap_worker_check *check, uint32_t flags)
{
    struct request_state *state = (struct request_state *)check;

    if (flags & ~END_FLAGS)
        return RATEMAP_ERR_ARGUMENT;
    if (!check || (!check->needs_end && !(flags & RATEMAP_END_REFUND)) || !request_has_map(state))
        return RATEMAP_OK;

    if (check->outcome == RATEMAP_OUTCOME_PENDING)
        ratemap_cancel(check->decision.ticket);
    else if (check->status == RATEMAP_OK)
        end_admitted(state, flags);
    check->needs_end = check->needs_response = false;
    return RATEMAP_OK;
}
