#include "worker/rules.h"

#include <stdlib.h>

#include "http/client_ban.h"
#include "http/header_value.h"
#include "http/key.h"
#include "worker/find.h"
#include "worker/report.h"
#include "worker/rule_cache.h"

#define RULE_FLAGS      (2 * (uint64_t)RATEMAP_RULE_CREDENTIAL - 1)
#define EVALUATED_PARTS (RATEMAP_RULE_POLICY | RATEMAP_RULE_KEY | RATEMAP_RULE_COST)

/* Leaves `value` alone if the part is not an evaluated one. */
static bool evaluate(struct pass *pass, const ratemap_worker_rule *rule, unsigned part,
                     ratemap_text *value)
{
    const ratemap_worker_request *request = pass->request;

    if (!(rule->flags & part) || likely(request->evaluate(request->context, rule, part, value)))
        return true;
    pass->is_reported = true;
    return fail(&pass->cause, RATEMAP_ERR_REMOVED, "cannot evaluate a rule");
}

/* If the other rules still apply, the request has no error to report the missing policy in. */
static bool logs_missing_policy(const struct pass *pass)
{
    const ratemap_worker_request *request = pass->request;

    return pass->logs || (request->rule_count > 1 && !(request->flags & RATEMAP_BEGIN_FAIL_CLOSED));
}

/* Sets `policy` to NULL for a rule that is skipped. */
static int find_policy(struct pass *pass, ratemap_worker_rule *rule, ratemap_policy **policy)
{
    ratemap_text name = rule->policy;

    *policy = NULL;
    if ((rule->flags & ~RULE_FLAGS) ||
        ((rule->flags & EVALUATED_PARTS) && !pass->request->evaluate))
        return RATEMAP_ERR_ARGUMENT;
    if (!evaluate(pass, rule, RATEMAP_RULE_POLICY, &name))
        return RATEMAP_ERR_REMOVED;
    if (name.length == 0 && (rule->flags & RATEMAP_RULE_POLICY))
        return RATEMAP_OK;
    if (!pass->ref)
        return worker_failure(pass->worker, &pass->cause);
    *policy = pass->epoch ? rule_cached_policy(rule, pass->epoch, pass->ref->map) : NULL;
    if (*policy)
        return RATEMAP_OK;

    int status = worker_find(pass->worker, pass->ref, name, !(rule->flags & RATEMAP_RULE_POLICY),
                             policy, &pass->cause);
    pass->is_reported = status == RATEMAP_ERR_REMOVED;
    if (status == RATEMAP_OK && pass->epoch && !(rule->flags & RATEMAP_RULE_POLICY)) {
        rule_cache_policy(rule, pass->epoch, *policy);
    } else if (status == RATEMAP_ERR_REMOVED && logs_missing_policy(pass) &&
               rule_mark_logged(rule, HAS_LOGGED_POLICY)) {
        worker_log(pass->worker, RATEMAP_LOG_ERROR, pass->request->context, "%s%s%s",
                   rule->origin ? rule->origin : "", rule->origin ? ": " : "", pass->cause.message);
    }
    return status;
}

/* Returns the key's length, or an error. `value` is the rule's key, as evaluated. */
static int build_key(struct pass *pass, ratemap_worker_rule *rule, struct span value,
                     char key[RATEMAP_KEY_MAX])
{
    const ratemap_http_request *http = pass->request->http;
    const ratemap *map = pass->ref->map;
    const char *client_cause = NULL;
    int length;

    if (!request_is_valid(http))
        return RATEMAP_ERR_ARGUMENT;
    if (rule->flags & RATEMAP_RULE_HEADER_KEY) {
        if ((rule->flags & (RATEMAP_RULE_KEY | RATEMAP_RULE_RAW_KEY)) || value.length == 0 ||
            value.length > RATEMAP_NAME_MAX)
            return RATEMAP_ERR_ARGUMENT;
        value = header_value(http, value, key);
    }
    if (!value.start || value.length > RATEMAP_KEY_MAX)
        return RATEMAP_ERR_KEY;
    if (rule->flags & RATEMAP_RULE_RAW_KEY) {
        memcpy(key, value.start, value.length);
        return value.length > 0 ? (int)value.length : RATEMAP_ERR_KEY;
    }
    if (value.length == 0 || (rule->flags & RATEMAP_RULE_HEADER_KEY))
        length = key_as_spelled(map, http, value, key, &client_cause);
    else
        length = ratemap_http_key(map, http, (ratemap_text){value.start, value.length}, key);
    if (value.length == 0)
        worker_report_rule_fallback(pass->worker, pass->request->context, map, rule, client_cause);
    return length;
}

/* The mark stays with the policy, so that every process hides its keys. No decision depends on it.
 */
static void mark_if_credential(const ratemap_worker_rule *rule, ratemap_policy *policy)
{
    if (!(rule->flags & RATEMAP_RULE_CREDENTIAL) &&
        !((rule->flags & RATEMAP_RULE_HEADER_KEY) && header_is_credential(span_from(rule->key))))
        return;

    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    if (view && view->block && !shared_load(&view->block->has_credentials))
        shared_store(&view->block->has_credentials, 1);
    urcu_bp_read_unlock();
}

/* Fills `out`, and writes its key to `key`. RATEMAP_ERR_REMOVED skips only this rule. */
static int build_request(struct pass *pass, ratemap_worker_rule *rule, ratemap_policy *policy,
                         char key[RATEMAP_KEY_MAX], ratemap_request *out)
{
    const ratemap_http_request *http = pass->request->http;
    ratemap_text text = {NULL, 0};

    *out = (ratemap_request){policy, key, 0, rule->cost, request_flags(http), http->now_ns, {0}};
    if (!evaluate(pass, rule, RATEMAP_RULE_COST, &text))
        return RATEMAP_ERR_REMOVED;
    if (unlikely(text.length > 0) && !ratemap_parse_cost(text, &out->cost))
        return pass_describe_error(pass, NULL, RATEMAP_ERR_COST);
    text = rule->key;
    mark_if_credential(rule, policy);
    if (!evaluate(pass, rule, RATEMAP_RULE_KEY, &text))
        return RATEMAP_ERR_REMOVED;

    int length = build_key(pass, rule, span_from(text), key);
    if (unlikely(length < 0))
        return pass_describe_error(pass, NULL, length);
    out->key_len = (size_t)length;
    return RATEMAP_OK;
}

/* A request whose keys are all raw comes from a program that asks on behalf of its own clients. */
static bool is_from_client(const ratemap_worker_request *request)
{
    for (size_t i = 0; i < request->rule_count; i++) {
        if (!(request->rules[i].flags & RATEMAP_RULE_RAW_KEY))
            return request_is_valid(request->http);
    }
    return false;
}

static int check_requests(struct pass *pass, const ratemap_request *requests, size_t count)
{
    if (!pass_create_state(pass, requests, count))
        return RATEMAP_OK;

    ratemap_worker_check *check = &pass->state->check;
    int status =
        ratemap_check_all(requests, count, &check->decision, count > 1 ? check->each : NULL);
    if (status > 0 && is_from_client(pass->request))
        ban_client_of(&check->decision, pass->request->http);
    return pass_describe_error(pass, check->decision.policy, status);
}

/* The keys of a few rules fit on the stack, and so do those of many unless they are long. */
struct key_space {
    char *next, *end;
    char *heap;
    char stack[RATEMAP_ROUTE_POLICIES_MAX * RATEMAP_KEY_MAX];
};

static bool reserve_key(struct key_space *keys, size_t rules_left)
{
    if (keys->end - keys->next >= RATEMAP_KEY_MAX)
        return true;
    keys->next = keys->heap = malloc(rules_left * RATEMAP_KEY_MAX);
    if (keys->heap)
        keys->end = keys->heap + rules_left * RATEMAP_KEY_MAX;
    return keys->heap;
}

static int check_rules_in(struct pass *pass, struct key_space *keys)
{
    const ratemap_worker_request *request = pass->request;
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    bool lacks_policy = false;
    size_t count = 0;

    for (size_t i = 0; i < request->rule_count; i++) {
        ratemap_policy *policy;
        int status = find_policy(pass, &request->rules[i], &policy);

        pass->is_out_of_memory = policy && !reserve_key(keys, request->rule_count - i);
        if (pass->is_out_of_memory)
            return RATEMAP_OK;
        if (policy)
            status = build_request(pass, &request->rules[i], policy, keys->next, &requests[count]);
        if (status == RATEMAP_ERR_REMOVED)
            lacks_policy = true;
        else if (status < 0)
            return status;
        else if (policy)
            keys->next += requests[count++].key_len;
    }
    if (lacks_policy && (count == 0 || (request->flags & RATEMAP_BEGIN_FAIL_CLOSED))) {
        pass->is_reported = true;
        return RATEMAP_ERR_REMOVED;
    }

    int status = count > 0 ? check_requests(pass, requests, count) : RATEMAP_OK;
    if (unlikely(lacks_policy) && pass->state && status >= 0 && status != RATEMAP_DENIED)
        worker_count_failure(pass->worker, pass->ref, RATEMAP_ERR_REMOVED, false);
    return status;
}

int check_rules(struct pass *pass)
{
    struct key_space keys; /* too large to clear */
    int status;

    if (pass->ref && is_from_client(pass->request) &&
        pass_decide_by_address(pass, pass->request->http, &status))
        return status;

    keys.next = keys.stack;
    keys.end = keys.stack + sizeof keys.stack;
    keys.heap = NULL;
    status = check_rules_in(pass, &keys);
    free(keys.heap);
    return status;
}
