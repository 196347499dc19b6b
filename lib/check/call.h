/* The life of one call on a key: validate it, run it on the policy's current view (again if the
 * view is replaced meanwhile), and count it. The steps are inline so that each caller keeps only
 * the branches that it needs.
 */
#pragma once

#include "base/sized_struct.h"
#include "check/denials.h"
#include "check/waiters.h"
#include "cluster/mailbox/sync_request.h"
#include "counters/counters.h"
#include "engine/decide.h"
#include "engine/fill_decision.h"
#include "handle/map.h"
#include "handle/request_terms.h"

static ALWAYS_INLINE struct call call_init(enum action action, enum timing timing)
{
    return (struct call){.action = action, .timing = timing};
}

/* The fast paths inline call_prepare only for this case, which has few registers to save. */
static ALWAYS_INLINE bool is_short_key_at_unit_cost(size_t key_len, double cost)
{
    return key_len - 1 < HASH_SHORT_BYTES && cost_is_one(cost);
}

/* Fills in the call's policy, key and cost, or returns an error. */
static ALWAYS_INLINE int call_prepare(struct call *call, ratemap_policy *policy, const void *key,
                                      size_t key_len, double cost)
{
    if (unlikely(!policy))
        return RATEMAP_ERR_ARGUMENT;
    if (unlikely(!key || key_len == 0 || key_len > RATEMAP_KEY_MAX))
        return RATEMAP_ERR_KEY;

    call->receipt.cost = THOUSAND;
    if (unlikely(!cost_is_one(cost))) {
        if (!cost_is_valid(cost))
            return RATEMAP_ERR_COST;
        call->receipt.cost = cost_thousandths(cost);
    }
    call->policy = policy;
    call->key = key;
    call->key_len = key_len;
    call->fingerprint = key_fingerprint(policy->map->region.secret, key, key_len);
    return RATEMAP_OK;
}

static ALWAYS_INLINE bool request_is_well_formed(const ratemap_request *request)
{
    return !(request->flags & ~REQUEST_FLAGS) && !request_has_unknown_fields(request);
}

static ALWAYS_INLINE int call_prepare_request(struct call *call, const ratemap_request *request)
{
    if (unlikely(!request_is_well_formed(request)))
        return RATEMAP_ERR_ARGUMENT;
    return call_prepare(call, request->policy, request->key, request->key_len, request->cost);
}

/* What checking the request does to its key. */
static ALWAYS_INLINE enum action request_action(const ratemap_request *request)
{
    return unlikely(request->flags & RATEMAP_CHARGE_LATER) ? ACTION_PEEK : ACTION_CHECK;
}

static inline int result_status(struct check_result result)
{
    if (result.error)
        return result.error;
    if (result.flags & RESULT_PENDING)
        return RATEMAP_PENDING;
    return result.flags & RESULT_DENIED ? RATEMAP_DENIED : RATEMAP_OK;
}

static ALWAYS_INLINE void call_count(const struct view *view, const struct call *call,
                                     struct check_result result)
{
    struct policy_block *block = view->block;

    if (call->action == ACTION_CHECK && (result.flags & RESULT_DENIED))
        COUNT(block, denied);
    else if (call->action == ACTION_CHECK)
        COUNT(block, allowed);
    if (likely(result.flags == 0))
        return;

    if (result.flags & RESULT_DELAYED)
        COUNT(block, delayed);
    if (result.flags & RESULT_WOULD_DENY)
        COUNT(block, would_deny);
    if (result.flags & RESULT_RAN_DRY)
        COUNT(block, ran_dry);
    if (result.flags & RESULT_TABLE_FULL)
        COUNT(block, table_full);
    if ((result.flags & RESULT_FALLBACK) && call->action == ACTION_CHECK)
        COUNT(block, fallback);
    if ((result.flags & (RESULT_DENIED | RESULT_WOULD_DENY)) && view->policy.record_keys)
        denial_record_if_due(view, call, result);
}

/* Turns a denied or delayed check into an immediate admission. Returns the new flags. */
static inline uint32_t apply_dry_run(uint32_t flags, ratemap_decision *out)
{
    bool was_denied = flags & RESULT_DENIED;

    if (out && was_denied) {
        out->status = RATEMAP_OK;
        out->allowed = true;
        out->reason = RATEMAP_REASON_DRY_RUN;
        out->retry_after_ns = 0;
    }
    if (out)
        out->delay_ns = 0;
    return (flags & ~(uint32_t)(RESULT_DENIED | RESULT_DELAYED)) |
           (was_denied ? RESULT_WOULD_DENY : 0U);
}

/* Applies `dry_run` and updates the counters, unless the call is unfinished. */
static ALWAYS_INLINE struct check_result call_finish(const struct view *view,
                                                     const struct call *call,
                                                     struct check_result result,
                                                     ratemap_decision *out)
{
    if (unlikely(result.flags != 0 || result.error)) {
        if ((result.flags & RESULT_UNFINISHED) || result.error)
            return result;
        if (view->policy.dry_run && is_check_or_peek(call->action))
            result.flags = apply_dry_run(result.flags, out);
    }
    if (call->is_counted)
        call_count(view, call, result);
    return result;
}

/* Never blocks, so it may return RESULT_PENDING. `out` is undefined after an error. */
struct check_result call_start(struct call *call, ratemap_decision *out);

/* Sleeps until a pending call should be started again. */
void call_await(const struct sync_request *sync_request, const struct waiter *waiter);

/* Like call_start, but it waits for Redis or a permit if necessary. */
struct check_result call_run(struct call *call, ratemap_decision *out);
