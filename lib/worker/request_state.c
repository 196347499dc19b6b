#include "worker/request_state.h"

#include "handle/request_terms.h"
#include "http/headers.h"
#include "worker/report.h"

void request_follow_routes(struct request_state *state)
{
    ratemap_worker_check *check = &state->check;

    if (state->has_several_routes)
        check->route = request_terms(&check->requests[ratemap_decision_source(
                                         &check->decision, check->each, check->count)])
                           ->route;
    if (!state->unsettled || check->status != RATEMAP_OK)
        return;
    state->has_permits = check->needs_end;
    check->needs_response = check->needs_end = true;
    state->response_status = 0;
    state->admitted_ns = state->needs_clock ? ratemap_now(check->ref->map) : 0;
}

void request_set_error(struct request_state *state, const ratemap_error *cause,
                       ratemap_error *error)
{
    ratemap_worker_check *check = &state->check;
    bool is_invalid = RATEMAP_IS_CLIENT_ERROR(cause->code);

    check->outcome = is_invalid ? RATEMAP_OUTCOME_INVALID : RATEMAP_OUTCOME_ERROR;
    check->status = cause->code;
    check->http_status = is_invalid            ? ratemap_client_error_status(cause->code)
                         : state->fails_closed ? 503
                                               : 0;
    check->has_decision = check->has_headers = check->needs_end = check->needs_response = false;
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
        ratemap_worker_describe_error(state->worker, check->ref, check->decision.policy, status,
                                      &cause);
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

int ratemap_worker_refusal(const ratemap_worker_check *check, const ratemap_http_request *http,
                           ratemap_refusal *refusal)
{
    if (!check)
        return RATEMAP_ERR_ARGUMENT;

    bool has_map = check->ref && request_has_map((const struct request_state *)check);
    ratemap_decision error = {.status = check->status};
    return ratemap_http_refusal(has_map ? check->ref->map : NULL, http, check->http_status,
                                check->has_decision ? &check->decision : &error, refusal);
}
