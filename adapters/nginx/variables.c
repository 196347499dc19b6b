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

static const ngx_str_t absent;

static ngx_str_t deciding_key(const struct verdict *verdict)
{
    size_t parts = verdict->each ? verdict->count : 0;

    return verdict->keys[decision_source(&verdict->decision, verdict->each, parts)];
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
    int64_t retry_seconds = decision_retry_seconds(decision);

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
        return retry_seconds ? whole_number(pool, retry_seconds) : absent;
    default:
        return seconds(pool, ns_to_units(decision->delay_ns, NS_PER_MS));
    }
}

static ngx_str_t field_of(ngx_http_request_t *r, enum field field)
{
    const struct verdict *verdict = verdict_of(r);

    if (!verdict)
        return absent;
    if (field == FIELD_STATUS)
        return string_of(outcome_name(verdict->outcome, &verdict->decision));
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
