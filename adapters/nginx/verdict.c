#include "verdict.h"

#include "suspend.h"

ngx_uint_t verdict_slot;

static ngx_int_t get_nothing(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                             uintptr_t data)
{
    (void)r, (void)data;
    value->not_found = 1;
    return NGX_OK;
}

bool verdict_reserve_slot(ngx_conf_t *cf, ngx_uint_t *slot)
{
    ngx_str_t name = ngx_string("ratemap's verdict");
    ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOHASH);
    ngx_int_t index = ngx_http_get_variable_index(cf, &name);

    if (!variable || index == NGX_ERROR)
        return false;
    variable->get_handler = get_nothing;
    *slot = (ngx_uint_t)index;
    return true;
}

static ngx_int_t end_unchecked(ngx_http_request_t *r, enum outcome outcome, ngx_int_t answer)
{
    struct verdict *verdict = verdict_of(r) ? verdict_of(r) : verdict_begin(r, NULL, 0);

    if (!verdict)
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    verdict->outcome = outcome;
    return answer;
}

ngx_int_t verdict_on_failure(ngx_http_request_t *r)
{
    bool denies = location_of(r)->on_error == ON_ERROR_DENY;

    return end_unchecked(r, OUTCOME_ERROR, denies ? NGX_HTTP_SERVICE_UNAVAILABLE : NGX_DECLINED);
}

ngx_int_t verdict_on_bad_request(ngx_http_request_t *r, const char *why)
{
    ngx_log_error(NGX_LOG_INFO, r->connection->log, 0, "ratemap: %s", why);
    return end_unchecked(r, OUTCOME_INVALID, NGX_HTTP_BAD_REQUEST);
}

ngx_int_t verdict_on_error(ngx_http_request_t *r, int error)
{
    if (error == RATEMAP_ERR_KEY)
        return verdict_on_bad_request(r, "the key is too long, or is given twice and differently");
    limiter_fail(error, r->connection->log);
    return verdict_on_failure(r);
}

static const ratemap_decision *parts_of(const struct verdict *verdict)
{
    return verdict->each ? verdict->each : &verdict->decision;
}

static bool holds_permit(const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->count; i++) {
        if (decision_has_permit(&parts_of(verdict)[i]))
            return true;
    }
    return false;
}

static void give_back(void *argument)
{
    const struct verdict *verdict = argument;

    if (verdict->era != limiter.era)
        return;
    if (verdict->outcome == OUTCOME_PENDING) {
        ratemap_cancel(verdict->decision.ticket);
    } else if (verdict->decision.allowed) {
        for (size_t i = 0; i < verdict->count; i++)
            ratemap_release(parts_of(verdict)[i].policy, parts_of(verdict)[i].permit);
    }
}

/* However a request ends, its pool is destroyed. */
static bool give_back_at_end(ngx_http_request_t *r, struct verdict *verdict)
{
    ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(r->pool, 0);

    if (!cleanup) {
        give_back(verdict);
        return false;
    }
    cleanup->handler = give_back;
    cleanup->data = verdict;
    return true;
}

static ngx_int_t poll_ticket(ngx_http_request_t *r)
{
    struct verdict *verdict = verdict_of(r);

    if (verdict->era != limiter.era)
        return verdict_on_failure(r);
    return verdict_settle(
        r, verdict, ratemap_poll(verdict->decision.ticket, &verdict->decision, verdict->each));
}

static ngx_int_t go_on(ngx_http_request_t *r)
{
    (void)r;
    return NGX_DECLINED;
}

static void resume_polling(ngx_http_request_t *r)
{
    wait_resume(r, poll_ticket);
}

static void resume_after_delay(ngx_http_request_t *r)
{
    wait_resume(r, go_on);
}

/* The key is left out, as it may be a secret. */
static void log_denial(ngx_http_request_t *r, const ratemap_decision *decision)
{
    ngx_log_error(location_of(r)->log_level, r->connection->log, 0,
                  "ratemap: limiting requests by policy \"%s\", reason: %s",
                  ratemap_policy_name(decision->policy), ratemap_reason_name(decision->reason));
}

static ngx_int_t delay(ngx_http_request_t *r, struct verdict *verdict)
{
    int64_t delay_ms = ns_to_units(verdict->decision.delay_ns, NS_PER_MS);

    ngx_log_error(ngx_min(location_of(r)->log_level + 1, NGX_LOG_INFO), r->connection->log, 0,
                  "ratemap: delaying request for %L ms", delay_ms);
    verdict->outcome = OUTCOME_DELAYED;
    return wait_start(r, delay_ms + 1, resume_after_delay); /* nginx rounds its clock down */
}

ngx_int_t verdict_settle(ngx_http_request_t *r, struct verdict *verdict, int status)
{
    const ratemap_decision *decision = &verdict->decision;
    bool has_cleanup = verdict->outcome == OUTCOME_PENDING;

    if (status < 0)
        return verdict_on_error(r, status);

    verdict->decided_at_ms = ngx_current_msec;
    if (status == RATEMAP_DENIED) {
        verdict->outcome = OUTCOME_REJECTED;
        log_denial(r, decision);
        return (ngx_int_t)location_of(r)->denial_status;
    }

    bool is_pending = status == RATEMAP_PENDING;
    verdict->outcome = is_pending ? OUTCOME_PENDING : OUTCOME_PASSED;
    if (!has_cleanup && (is_pending || holds_permit(verdict)) && !give_back_at_end(r, verdict))
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (is_pending)
        return wait_start(r, ns_to_units(decision->retry_after_ns, NS_PER_MS), resume_polling);
    if (decision->reason == RATEMAP_REASON_DRY_RUN)
        log_denial(r, decision);
    return decision->delay_ns > 0 ? delay(r, verdict) : NGX_DECLINED;
}
