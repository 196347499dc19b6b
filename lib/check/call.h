/* One call on a key: it is put to the policy's current view, however often that changes meanwhile,
 * and is then counted. Inlined, so that a plain check keeps only the branches that it needs.
 */
#pragma once

#include "algorithm/cost.h"
#include "base/sized_struct.h"
#include "cluster/check/decide.h"
#include "counters/counters.h"
#include "counters/denied_keys.h"
#include "engine/decide.h"
#include "handle/map.h"
#include "handle/rcu.h"

/* Everything in it is valid, and holds for any view. */
struct call {
    ratemap_policy *policy;
    enum action action;
    enum timing timing;
    bool is_counted;
    bool is_trial;   /* a peek that a check will follow, and that may count on credit as that can */
    const void *key; /* for the list of denied keys */
    size_t key_len;
    uint64_t fingerprint;
    int64_t given_ns;
    struct receipt terms;              /* its cost is in thousandths */
    struct sync_request *sync_request; /* NULL if Redis is not to be asked */
};

/* Names every field: with one left out, gcc clears the whole by `rep stos`, which takes some 5 ns.
 */
static ALWAYS_INLINE struct call call_init(enum action action, enum timing timing)
{
    return (struct call){NULL, action, timing, false, false, NULL, 0, 0, 0, {0, 0, 0, 0}, NULL};
}

/* Fills in the call's policy, key and cost, or returns an error. */
static ALWAYS_INLINE int call_prepare(struct call *call, ratemap_policy *policy, const void *key,
                                      size_t key_len, double cost)
{
    if (unlikely(!policy))
        return RATEMAP_ERR_ARGUMENT;
    if (unlikely(!key || key_len == 0 || key_len > RATEMAP_KEY_MAX))
        return RATEMAP_ERR_KEY;

    call->terms.cost = THOUSAND;
    if (unlikely(!cost_is_one(cost))) {
        if (!cost_is_valid(cost))
            return RATEMAP_ERR_COST;
        call->terms.cost = cost_thousandths(cost);
    }
    call->policy = policy;
    call->key = key;
    call->key_len = key_len;
    call->fingerprint = fingerprint_of(hash_key(policy->map->region.secret, key, key_len));
    return RATEMAP_OK;
}

static ALWAYS_INLINE int call_prepare_request(struct call *call, const ratemap_request *request)
{
    if (unlikely((request->flags & ~REQUEST_FLAGS) | request->reserved[0] | request->reserved[1]))
        return RATEMAP_ERR_ARGUMENT;
    return call_prepare(call, request->policy, request->key, request->key_len, request->cost);
}

static inline int result_status(struct check_result outcome)
{
    if (outcome.error)
        return outcome.error;
    if (outcome.flags & RESULT_PENDING)
        return RATEMAP_PENDING;
    return outcome.flags & RESULT_DENIED ? RATEMAP_DENIED : RATEMAP_OK;
}

static ALWAYS_INLINE void call_count(const struct view *view, const struct call *call,
                                     struct check_result outcome)
{
    struct counter_shard *shard = counters_for_cpu(view->block);
    uint64_t ordinal = 0;

    if (call->action == ACTION_CHECK)
        ordinal =
            shared_increment(outcome.flags & RESULT_DENIED ? &shard->denied : &shard->allowed);
    if (likely(outcome.flags == 0))
        return;

    if (outcome.flags & RESULT_DELAYED)
        shared_increment(&shard->delayed);
    if (outcome.flags & RESULT_WOULD_DENY)
        shared_increment(&shard->would_deny);
    if (outcome.flags & RESULT_RAN_DRY)
        shared_increment(&shard->ran_dry);
    if (outcome.flags & RESULT_TABLE_FULL)
        shared_increment(&shard->table_full);
    if ((outcome.flags & RESULT_FALLBACK) && call->action == ACTION_CHECK)
        shared_increment(&shard->fallback);
    if ((outcome.flags & (RESULT_DENIED | RESULT_WOULD_DENY)) && view->policy.record_keys)
        denied_keys_record(
            &view->block->denied,
            &(struct denial){call->fingerprint, call->key, call->key_len, outcome.now, ordinal});
}

/* What `dry_run` makes of a check or a peek. */
static inline uint32_t pardon(uint32_t flags, ratemap_decision *out)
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

static ALWAYS_INLINE uint64_t view_cost(const struct view *view, uint64_t cost_milli)
{
    return likely(cost_milli == THOUSAND) ? view->cost_of_one
                                          : cost_units(&view->params, cost_milli);
}

static ALWAYS_INLINE struct check_result call_decide_here(const struct view *view,
                                                          struct call *call, ratemap_decision *out)
{
    uint64_t cost = view_cost(view, call->terms.cost);
    struct operation question = {call->action, call->timing, call->fingerprint, call->terms};

    question.terms.cost = cost;
    struct check_result outcome = view->decide(view, &question, out);
    if (question.terms.cost != cost) /* only where a unit is a whole token */
        call->terms.cost = question.terms.cost * THOUSAND;
    return outcome;
}

static ALWAYS_INLINE struct check_result call_finish(const struct view *view,
                                                     const struct call *call,
                                                     struct check_result outcome,
                                                     ratemap_decision *out)
{
    if (unlikely(outcome.flags != 0)) {
        if (outcome.flags & RESULT_UNFINISHED)
            return outcome;
        if (view->policy.dry_run && (call->action == ACTION_CHECK || call->action == ACTION_PEEK))
            outcome.flags = pardon(outcome.flags, out);
    }
    if (call->is_counted)
        call_count(view, call, outcome);
    return outcome;
}

/* Never waits: it may end as RESULT_PENDING. `out` means nothing after an error. */
struct check_result call_start(struct call *call, ratemap_decision *out);

/* The same, and it waits for Redis if need be. */
struct check_result call_run(struct call *call, ratemap_decision *out);

/* The same for a check by the clock, of which only what call_prepare fills in is read. */
static ALWAYS_INLINE int call_fast_path(const struct call *call, ratemap_decision *out)
{
    fast_path_check *fast_path = out ? atomic_load(&call->policy->fast_path[true])
                                     : atomic_load(&call->policy->fast_path[false]);
    return fast_path(call->policy, call->key, call->key_len, out, call->fingerprint,
                     call->terms.cost);
}
