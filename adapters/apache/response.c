#include "response.h"

#include "../../tools/common/decision.h"
#include "../../tools/common/errors.h"
#include "../../tools/common/outcome.h"

static const char *const variable_names[VARIABLES] = {
    [VAR_STATUS] = "RATEMAP_STATUS",       [VAR_ROUTE] = "RATEMAP_ROUTE",
    [VAR_POLICY] = "RATEMAP_POLICY",       [VAR_KEY] = "RATEMAP_KEY",
    [VAR_REASON] = "RATEMAP_REASON",       [VAR_LIMIT] = "RATEMAP_LIMIT",
    [VAR_REMAINING] = "RATEMAP_REMAINING", [VAR_RETRY_AFTER] = "RATEMAP_RETRY_AFTER",
    [VAR_DELAY] = "RATEMAP_DELAY",
};

static ap_filter_rec_t *header_filter;

static enum outcome outcome_of(const struct charge *charge)
{
    if (charge->status < 0)
        return is_clients_fault(charge->status) ? OUTCOME_INVALID : OUTCOME_ERROR;
    if (charge->status == RATEMAP_DENIED)
        return OUTCOME_REJECTED;
    if (charge->count == 0)
        return OUTCOME_EXEMPT;
    return charge->decision.delay_ns > 0 ? OUTCOME_DELAYED : OUTCOME_PASSED;
}

static const char *delay_as_string(const ratemap_decision *decision, apr_pool_t *pool)
{
    apr_off_t ms = ns_to_units(decision->delay_ns, NS_PER_MS);

    if (ms == 0)
        return "0.000";
    return apr_psprintf(pool, "%" APR_OFF_T_FMT ".%03d", ms / 1000, (int)(ms % 1000));
}

/* A variable ends at a NUL, which a key from a query may hold. */
static const char *key_as_string(const ratemap_request *request, apr_pool_t *pool)
{
    const char *key = request->key;
    if (strlen(key) == request->key_len)
        return key;

    char *string = apr_palloc(pool, request->key_len * strlen("%00") + 1), *end = string;
    for (size_t i = 0; i < request->key_len; i++) {
        if (key[i])
            *end++ = key[i];
        else
            end = stpcpy(end, "%00");
    }
    *end = '\0';
    return string;
}

void answer_compose(struct answer *answer, const struct charge *charge, apr_pool_t *pool)
{
    const ratemap_decision *decision = &charge->decision;
    const ratemap_request *decider = charge_decider(charge);
    const char **variables = answer->variables;

    memset(answer->variables, 0, sizeof answer->variables);
    answer->header_count = 0;
    variables[VAR_STATUS] = outcome_name(outcome_of(charge), decision);
    variables[VAR_ROUTE] = charge->route;
    if (!decider)
        return;

    int64_t retry_seconds = decision_retry_seconds(decision);
    variables[VAR_POLICY] = ratemap_policy_name(decision->policy);
    variables[VAR_KEY] = key_as_string(decider, pool);
    variables[VAR_REASON] = ratemap_reason_name(decision->reason);
    variables[VAR_LIMIT] = apr_off_t_toa(pool, (apr_off_t)decision->limit);
    variables[VAR_REMAINING] = apr_off_t_toa(pool, (apr_off_t)decision->remaining);
    variables[VAR_RETRY_AFTER] = retry_seconds ? apr_off_t_toa(pool, retry_seconds) : NULL;
    variables[VAR_DELAY] = delay_as_string(decision, pool);
    answer->header_count = ratemap_headers(decision, answer->headers, RATEMAP_HEADERS_MAX);
}

void answer_set_variables(const struct answer *answer, request_rec *r)
{
    for (size_t i = 0; i < VARIABLES; i++) {
        if (answer->variables[i])
            apr_table_setn(r->subprocess_env, variable_names[i], answer->variables[i]);
        else
            apr_table_unset(r->subprocess_env, variable_names[i]);
    }
}

static apr_status_t add_headers(ap_filter_t *filter, apr_bucket_brigade *brigade)
{
    const struct answer *answer = filter->ctx;

    for (size_t i = 0; i < answer->header_count; i++) {
        const ratemap_header *header = &answer->headers[i];
        apr_table_unset(filter->r->err_headers_out, header->name);
        apr_table_setn(filter->r->headers_out, header->name, header->value);
    }
    ap_remove_output_filter(filter);
    return ap_pass_brigade(filter->next, brigade);
}

/* Headers go in at the last moment. Any sooner, and mod_cache would store one client's numbers for
 * the next, and a backend's headers of the same names would be sent beside them. */
void answer_register_filter(void)
{
    header_filter = ap_register_output_filter("RATEMAP", add_headers, NULL, AP_FTYPE_PROTOCOL - 1);
}

void answer_insert_filter(struct answer *answer, request_rec *r)
{
    if (answer->header_count > 0)
        ap_add_output_filter_handle(header_filter, answer, r, r->connection);
}
