/* ratemap_worker_begin, with a fast path for what most locations have: one rule with a fixed policy
 * and cost. It builds the key in place, and has no error handling. If anything is unusual, nothing
 * has been charged yet, and the slow path starts again.
 */
#include "check/fast_path.h"
#include "check/call.h"
#include "http/acl.h"
#include "http/client_ban.h"
#include "http/header_value.h"
#include "http/key.h"
#include "worker/begin.h"
#include "worker/report.h"
#include "worker/request_state.h"
#include "worker/rule_cache.h"

static ALWAYS_INLINE bool is_simple(const ratemap_worker_request *request)
{
    const ratemap_http_request *http = request->http;

    return request->rule_count == 1 && request->rules && !request->ref && !request->descriptors &&
           request->allocate && !(request->flags & ~BEGIN_FLAGS) && http &&
           http->size == sizeof *http && http->peer &&
           !(http->flags & ~(HTTP_REQUEST_FLAGS & ~(uint32_t)RATEMAP_AT));
}

/* Whether the map has nothing for ratemap_worker_prepare to do. */
static ALWAYS_INLINE bool is_ready(const ratemap *map)
{
    return map_is_current(map) &&
           (likely(!atomic_load(&map->cached.has_cluster)) || map_has_syncer(map));
}

static ALWAYS_INLINE bool get_value(const ratemap_worker_request *request,
                                    char buffer[RATEMAP_KEY_MAX], struct span *value)
{
    const ratemap_worker_rule *rule = request->rules;
    ratemap_text text = rule->key;

    uint64_t flags = rule->flags & ~(uint64_t)RATEMAP_RULE_CREDENTIAL;

    if (flags == RATEMAP_RULE_HEADER_KEY) {
        if (unlikely(!text.start || text.length == 0 || text.length > RATEMAP_NAME_MAX))
            return false;
        *value = header_value(request->http, span_from(text), buffer);
        return value->start && value->length <= RATEMAP_KEY_MAX;
    }
    if (flags != 0 && !(flags == RATEMAP_RULE_KEY && request->evaluate &&
                        request->evaluate(request->context, rule, RATEMAP_RULE_KEY, &text)))
        return false;
    *value = span_from(text);
    return value->length <= RATEMAP_KEY_MAX && !may_need_respelling(request->http, *value);
}

static NEVER_INLINE bool is_listed(const ratemap *map, const ratemap_http_request *http)
{
    struct client client;
    struct acl_result acl = acl_check_request(map, http, &client);

    return acl.is_allowed || acl.ban_ns != 0;
}

/* Not inlined, so that long keys and other costs add no code to the fast path. */
static NEVER_INLINE int prepare_any(struct call *call, ratemap_policy *policy, const char *key,
                                    size_t length, double cost)
{
    return call_prepare(call, policy, key, length, cost);
}

static ALWAYS_INLINE struct request_state *try_fast_path(ratemap_worker *worker,
                                                         const ratemap_worker_request *request)
{
    if (unlikely(!is_simple(request) || worker_should_probe(worker)))
        return NULL;

    const ratemap_worker_ref *ref = (const ratemap_worker_ref *)worker->current;
    uint64_t epoch = worker->epoch;
    char buffer[RATEMAP_KEY_MAX];
    struct span value;

    if (unlikely(!ref || !is_ready(ref->map)) ||
        (unlikely(atomic_load(&ref->map->cached.has_acl)) && is_listed(ref->map, request->http)))
        return NULL;
    ratemap_policy *policy = rule_cached_policy(request->rules, epoch, ref->map);
    if (unlikely(!policy || !get_value(request, buffer, &value)))
        return NULL;

    size_t key_bytes = value.length > 0 ? value.length + sizeof "=" : RATEMAP_ADDRESS_KEY_SIZE;
    struct request_state *state =
        request->allocate(request->context, sizeof *state + sizeof(ratemap_request) + key_bytes);
    if (unlikely(!state))
        return NULL;
    request_state_init(state, worker, request, ref, epoch, 1);

    const ratemap_http_request *http = request->http;
    ratemap_request *one = state->check.requests;
    char *key = (char *)(one + 1);
    const char *client_cause = NULL;
    size_t length = /* huge after an error */
        (size_t)key_as_spelled(policy->map, http, value, key, &client_cause);
    double cost = request->rules->cost;
    struct call call;

    /* If the key is a copy of the value, hash the value to avoid a store-forwarding stall. */
    const char *source = length == value.length ? value.start : key;
    int status = likely(is_short_key_at_unit_cost(length, cost))
                     ? call_prepare(&call, policy, source, length, 1)
                     : prepare_any(&call, policy, source, length, cost);
    if (unlikely(status != RATEMAP_OK))
        return NULL;
    table_hint_prefetch(&policy->table, call.fingerprint, BOTH_GROUPS);
    key[length] = '\0';
    *one = (ratemap_request){policy, key, length, cost, request_flags(http), http->now_ns, {0}};

    status = fast_path_run(&call, one->flags | RATEMAP_NOWAIT, &state->check.decision);
    if (unlikely(status != RATEMAP_OK && status != RATEMAP_DENIED))
        return NULL;
    if (status == RATEMAP_DENIED && unlikely(state->check.decision.reserved[STARTED_CLIENT_BAN]))
        ban_client_of(&state->check.decision, http);
    if (value.length == 0 && unlikely(client_cause || request->rules->flags != 0))
        worker_report_rule_fallback(worker, request->context, policy->map, request->rules,
                                    client_cause);
    state->check.count = 1; /* lets the compiler drop the loop in request_set_result */
    request_set_result(state, status);
    return state;
}

FLATTEN int ratemap_worker_begin(ratemap_worker *worker, const ratemap_worker_request *request,
                                 ratemap_worker_check **check, ratemap_error *error)
{
    bool is_valid = worker && check && request && request->size == sizeof *request;
    struct request_state *state = likely(is_valid) ? try_fast_path(worker, request) : NULL;

    if (unlikely(!state))
        return begin_request(worker, request, check, error);
    *check = &state->check;
    return RATEMAP_OK;
}
