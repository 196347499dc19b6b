#include "worker/request_state.h"

#include "base/sized_struct.h"
#include "http/headers.h"
#include "worker/report.h"

#define RESPONSE_SIZE_1_1 SIZE_THROUGH(ratemap_worker_response, flags)
#define END_FLAGS         ((uint64_t)(RATEMAP_END_REFUND | RATEMAP_END_KEEP_PERMITS))

void request_set_error(struct request_state *state, const ratemap_error *cause,
                       ratemap_error *error)
{
    ratemap_worker_check *check = &state->check;
    bool is_invalid = RATEMAP_IS_CLIENT_ERROR(cause->code);

    check->outcome = is_invalid ? RATEMAP_OUTCOME_INVALID : RATEMAP_OUTCOME_ERROR;
    check->status = cause->code;
    check->http_status = is_invalid ? 400 : state->fails_closed ? 503 : 0;
    check->has_decision = check->has_headers = check->needs_end = false;
    check->wait_ns = 0;
    worker_count_failure(state->worker, request_has_map(state) ? check->ref : NULL, cause->code,
                         state->fails_closed);
    if (error)
        *error = *cause;
    else if (is_invalid)
        worker_log(state->worker, RATEMAP_LOG_INFO, state->context, "invalid request: %s",
                   cause->message);
    else
        worker_log_failure(state->worker, state->context, "cannot check requests", cause);
}

ratemap_outcome ratemap_worker_poll(ratemap_worker_check *check, ratemap_error *error)
{
    struct request_state *state = (struct request_state *)check;
    ratemap_error cause;

    if (check->outcome != RATEMAP_OUTCOME_PENDING)
        return check->outcome;
    if (!request_has_map(state)) {
        fail(&cause, RATEMAP_ERR_DESTROYED, "the region was closed while a check was pending");
        request_set_error(state, &cause, error ? error : &(ratemap_error){0});
        return check->outcome;
    }

    int status = ratemap_poll(check->decision.ticket, &check->decision,
                              check->count > 1 ? check->each : NULL);
    if (status >= 0) {
        request_set_result(state, status);
    } else {
        ratemap_worker_explain(state->worker, check->ref, check->decision.policy, status, &cause);
        request_set_error(state, &cause, error);
    }
    return check->outcome;
}

/* Returns NULL if there are no headers. */
static const ratemap_decision *decision_for_headers(const ratemap_worker_check *check,
                                                    int64_t elapsed_ns, ratemap_decision *aged)
{
    if (!check || !check->has_headers || !request_has_map((const struct request_state *)check))
        return NULL;
    if (likely(elapsed_ns <= 0) || !check->decision.allowed)
        return &check->decision;
    *aged = check->decision;
    ratemap_decision_age(aged, elapsed_ns);
    return aged;
}

size_t ratemap_worker_headers(const ratemap_worker_check *check, int64_t elapsed_ns,
                              ratemap_header *headers, size_t capacity)
{
    ratemap_decision aged;

    return ratemap_headers(decision_for_headers(check, elapsed_ns, &aged), headers, capacity);
}

size_t ratemap_worker_header_lines(const ratemap_worker_check *check, int64_t elapsed_ns,
                                   ratemap_header_line lines[RATEMAP_HEADERS_MAX],
                                   char values[RATEMAP_HEADER_VALUES_SIZE])
{
    ratemap_decision aged;
    const ratemap_decision *decision = decision_for_headers(check, elapsed_ns, &aged);

    return decision && lines && values ? headers_write(decision, lines, values) : 0;
}

/* A refund removes the key's newest charges. It would remove another request's if this one was
 * never counted, has drained during a delay, or was a permit. */
static bool is_refundable(const ratemap_worker_check *check, const ratemap_decision *decision)
{
    ratemap_policy_info info = {.size = sizeof info};

    return decision->reason == RATEMAP_REASON_OK && check->decision.delay_ns == 0 &&
           ratemap_policy_describe(decision->policy, &info) == RATEMAP_OK &&
           strcmp(info.algorithm, "concurrency") != 0;
}

static void end_admitted(struct request_state *state, uint64_t flags)
{
    const ratemap_worker_check *check = &state->check;

    if (check->needs_end && !(flags & RATEMAP_END_KEEP_PERMITS))
        ratemap_release_all(check->each, check->count);
    if (!(flags & RATEMAP_END_REFUND) || state->is_refunded)
        return;

    state->is_refunded = true;
    for (size_t i = 0; i < check->count; i++) {
        const ratemap_request *request = &check->requests[i];
        if (is_refundable(check, &check->each[i]))
            ratemap_refund(request->policy, request->key, request->key_len, request->cost, NULL);
    }
}

int ratemap_worker_end(ratemap_worker_check *check, const ratemap_worker_response *response)
{
    struct request_state *state = (struct request_state *)check;

    if (response &&
        (!sized_is_valid(response, RESPONSE_SIZE_1_1) ||
         !sized_is_understood(response, sizeof *response) || (response->flags & ~END_FLAGS)))
        return RATEMAP_ERR_ARGUMENT;
    if (!check || !request_has_map(state))
        return RATEMAP_OK;

    if (check->outcome == RATEMAP_OUTCOME_PENDING)
        ratemap_cancel(check->decision.ticket);
    else if (check->status == RATEMAP_OK)
        end_admitted(state, response ? response->flags : 0);
    check->needs_end = false;
    return RATEMAP_OK;
}
