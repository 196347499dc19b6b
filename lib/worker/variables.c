/* A check's fields as text, for nginx's $ratemap_status, Apache's RATEMAP_STATUS and the like. */
#include "base/append.h"
#include "base/clock.h"
#include "base/integer.h"
#include "handle/header_text.h"
#include "worker/request_state.h"

static_assert(RATEMAP_NAME_MAX < RATEMAP_FIELD_SIZE, "a name must fit in a field");

static const ratemap_text absent;

const char *ratemap_worker_field_name(ratemap_field field)
{
    static const char *const names[RATEMAP_FIELD_COUNT] = {
        "status", "route", "policy", "key", "reason", "limit", "remaining", "retry_after", "delay"};

    return (unsigned)field < RATEMAP_FIELD_COUNT ? names[field] : NULL;
}

/* The words are those of nginx's $limit_req_status, where that has one. */
static const char *outcome_name(const ratemap_worker_check *check)
{
    static const char *const names[] = {"PASSED", "DELAYED", "REJECTED", "PENDING",
                                        "EXEMPT", "INVALID", "ERROR"};

    if (check->outcome == RATEMAP_OUTCOME_PASSED &&
        check->decision.reason == RATEMAP_REASON_DRY_RUN)
        return "REJECTED_DRY_RUN";
    return names[check->outcome];
}

static ratemap_text terminate(char *buffer, char *end)
{
    *end = '\0';
    return (ratemap_text){buffer, (size_t)(end - buffer)};
}

static char *put_seconds(char *out, int64_t ns)
{
    uint64_t ms = divide_up((uint64_t)ns, NS_PER_MS);
    char *point = put_decimal(out, ms / 1000);
    char *end = put_decimal(point, 1000 + ms % 1000); /* the leading 1 makes room for the point */

    *point = '.';
    return end;
}

static ratemap_text decision_field(const ratemap_worker_check *check, ratemap_field field,
                                   char *buffer)
{
    const ratemap_decision *decision = &check->decision;
    bool has_limit = decision->window_ns > 0; /* not an unlimited key, or a banned address */

    switch (field) {
    case RATEMAP_FIELD_POLICY:
        return terminate(buffer, put_text(buffer, decision->policy->name));
    case RATEMAP_FIELD_KEY: {
        const ratemap_request *request =
            &check->requests[ratemap_decision_source(decision, check->each, check->count)];
        return (ratemap_text){request->key, request->key_len};
    }
    case RATEMAP_FIELD_REASON:
        return terminate(buffer, put_text(buffer, ratemap_reason_name(decision->reason)));
    case RATEMAP_FIELD_LIMIT:
        return has_limit ? terminate(buffer, put_decimal(buffer, (uint64_t)decision->limit))
                         : absent;
    case RATEMAP_FIELD_REMAINING:
        return has_limit ? terminate(buffer, put_decimal(buffer, (uint64_t)decision->remaining))
                         : absent;
    case RATEMAP_FIELD_RETRY_AFTER:
        if (decision->allowed || decision->retry_after_ns == RATEMAP_NEVER)
            return absent;
        return terminate(
            buffer, put_decimal(buffer, seconds_at_least_one((uint64_t)decision->retry_after_ns)));
    case RATEMAP_FIELD_DELAY:
        return terminate(buffer, put_seconds(buffer, decision->delay_ns));
    default:
        return absent;
    }
}

ratemap_text ratemap_worker_field(const ratemap_worker_check *check, ratemap_field field,
                                  char buffer[RATEMAP_FIELD_SIZE])
{
    if (!check)
        return absent;
    if (field == RATEMAP_FIELD_STATUS)
        return terminate(buffer, put_text(buffer, outcome_name(check)));
    if (!request_has_map((const struct request_state *)check))
        return absent;
    if (field == RATEMAP_FIELD_ROUTE && check->route)
        return terminate(buffer, put_text(buffer, ratemap_route_name(check->route)));
    return check->has_decision ? decision_field(check, field, buffer) : absent;
}
