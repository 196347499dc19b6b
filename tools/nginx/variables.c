#include "variables.h"

#include "verdict.h"

#define NUMBER_SIZE (NGX_INT64_LEN + sizeof ".000")

enum field {
    FIELD_STATUS,
    FIELD_ROUTE,
    FIELD_POLICY,
    FIELD_KEY,
    FIELD_REASON,
    FIELD_LIMIT,
    FIELD_REMAINING,
    FIELD_RETRY_AFTER,
    FIELD_DELAY,
    FIELD_COUNT
};

static const char *const variable_names[FIELD_COUNT] = {
    [FIELD_STATUS] = "ratemap_status",       [FIELD_ROUTE] = "ratemap_route",
    [FIELD_POLICY] = "ratemap_policy",       [FIELD_KEY] = "ratemap_key",
    [FIELD_REASON] = "ratemap_reason",       [FIELD_LIMIT] = "ratemap_limit",
    [FIELD_REMAINING] = "ratemap_remaining", [FIELD_RETRY_AFTER] = "ratemap_retry_after",
    [FIELD_DELAY] = "ratemap_delay",
};

static const char *const outcome_names[] = {
    [OUTCOME_PENDING] = "PENDING",   [OUTCOME_PASSED] = "PASSED", [OUTCOME_DELAYED] = "DELAYED",
    [OUTCOME_REJECTED] = "REJECTED", [OUTCOME_EXEMPT] = "EXEMPT", [OUTCOME_INVALID] = "INVALID",
    [OUTCOME_ERROR] = "ERROR",
};

static const ngx_str_t absent;

static const char *status_of(const struct verdict *verdict)
{
    if (verdict->outcome == OUTCOME_PASSED && verdict->decision.reason == RATEMAP_REASON_DRY_RUN)
        return "REJECTED_DRY_RUN";
    return outcome_names[verdict->outcome];
}

/* A policy may be asked about several keys. */
static ngx_str_t deciding_key(const struct verdict *verdict)
{
    const ratemap_decision *whole = &verdict->decision;

    for (size_t i = 0; verdict->each && i < verdict->count; i++) {
        const ratemap_decision *part = &verdict->each[i];

        if (part->policy == whole->policy && part->remaining == whole->remaining &&
            part->retry_after_ns == whole->retry_after_ns)
            return verdict->keys[i];
    }
    return verdict->keys[0];
}

static ngx_str_t whole_number(ngx_pool_t *pool, int64_t number)
{
    u_char *text = ngx_pnalloc(pool, NUMBER_SIZE);

    return text ? (ngx_str_t){(size_t)(ngx_sprintf(text, "%L", number) - text), text} : absent;
}

static ngx_str_t seconds(ngx_pool_t *pool, int64_t ms)
{
    u_char *text = ngx_pnalloc(pool, NUMBER_SIZE);

    if (!text)
        return absent;
    return (ngx_str_t){(size_t)(ngx_sprintf(text, "%L.%03L", ms / 1000, ms % 1000) - text), text};
}

/* A handle's name ends with its map, which the request may outlive. */
static ngx_str_t own_copy(ngx_pool_t *pool, const char *name)
{
    ngx_str_t text = string_of(name);

    return (ngx_str_t){text.len, ngx_pstrdup(pool, &text)};
}

static ngx_str_t decision_field(ngx_pool_t *pool, const struct verdict *verdict, enum field field)
{
    const ratemap_decision *decision = &verdict->decision;

    switch (field) {
    case FIELD_POLICY:
        return own_copy(pool, ratemap_policy_name(decision->policy));
    case FIELD_KEY:
        return deciding_key(verdict);
    case FIELD_REASON:
        return string_of(ratemap_reason_name(decision->reason));
    case FIELD_LIMIT:
        return whole_number(pool, (int64_t)decision->limit);
    case FIELD_REMAINING:
        return whole_number(pool, (int64_t)decision->remaining);
    case FIELD_RETRY_AFTER:
        if (decision->allowed || decision->retry_after_ns == RATEMAP_NEVER)
            return absent;
        return whole_number(pool, ngx_max(whole_units(decision->retry_after_ns, NS_PER_SECOND), 1));
    default:
        return seconds(pool, whole_units(decision->delay_ns, NS_PER_MS));
    }
}

static ngx_str_t field_of(ngx_http_request_t *r, enum field field)
{
    const struct verdict *verdict = verdict_of(r);

    if (!verdict)
        return absent;
    if (field == FIELD_STATUS)
        return string_of(status_of(verdict));
    if (field != FIELD_ROUTE)
        return verdict_has_decision(verdict) ? decision_field(r->pool, verdict, field) : absent;
    if (!verdict->route || verdict->era != limiter.era)
        return absent;
    return own_copy(r->pool, ratemap_route_name(verdict->route));
}

static ngx_int_t get_field(ngx_http_request_t *r, ngx_http_variable_value_t *value, uintptr_t field)
{
    ngx_str_t text = field_of(r, (enum field)field);

    *value = (ngx_http_variable_value_t){
        .len = (uint16_t)text.len,
        .valid = text.data != NULL,
        .not_found = text.data == NULL,
        .data = text.data,
    };
    return NGX_OK;
}

ngx_int_t variables_install(ngx_conf_t *cf)
{
    for (uintptr_t field = 0; field < FIELD_COUNT; field++) {
        ngx_str_t name = string_of(variable_names[field]);
        ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOCACHEABLE);

        if (!variable)
            return NGX_ERROR;
        variable->get_handler = get_field;
        variable->data = field;
    }
    return NGX_OK;
}
