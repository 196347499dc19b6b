/* A check that is admitted at its first attempt runs through one function, compiled for its
 * algorithm. Whatever else happens is left to call.h, which could have done it all from the start.
 */
#include "check/fast_path.h"

#include "algorithm/registry.h"
#include "check/call.h"
#include "cluster/check/from_lease.h"
#include "engine/attempt.h"
#include "table/fast_lookup.h"

static ALWAYS_INLINE struct call call_of(ratemap_policy *policy, const void *key, size_t key_len,
                                         uint64_t fingerprint, uint64_t cost_milli)
{
    struct call call = call_init(ACTION_CHECK, BY_UNFENCED_CLOCK);

    call.policy = policy;
    call.is_counted = true;
    call.key = key;
    call.key_len = key_len & ~FAST_PATH_NOWAIT;
    call.fingerprint = fingerprint;
    call.terms.cost = cost_milli;
    return call;
}

static NEVER_INLINE int start_afresh(ratemap_policy *policy, const void *key, size_t key_len,
                                     ratemap_decision *out, uint64_t fingerprint,
                                     uint64_t cost_milli)
{
    struct call call = call_of(policy, key, key_len, fingerprint, cost_milli);
    int status =
        result_status(key_len & FAST_PATH_NOWAIT ? call_start(&call, out) : call_run(&call, out));

    if (unlikely(status < 0) && out)
        decision_set_error(policy, status, out);
    return status;
}

/* Takes over from a first attempt, and ends its read-side section. */
static NEVER_INLINE int carry_on(const struct view *view, const void *key, size_t key_len,
                                 ratemap_decision *out, uint64_t fingerprint, uint64_t cost_milli,
                                 uint32_t flags, uint64_t now)
{
    struct check_result outcome = {.flags = flags, .now = now};
    struct call call = call_of(view->handle, key, key_len, fingerprint, cost_milli);

    if (outcome.flags & RESULT_CAS_FAILED)
        back_off(0);
    else
        call.timing = BY_CLOCK;
    if (outcome.flags & RESULT_RETRY)
        outcome = call_decide_here(view, &call, out);
    outcome = call_finish(view, &call, outcome, out);
    urcu_bp_read_unlock();
    return outcome.flags & RESULT_UNFINISHED
               ? start_afresh(call.policy, key, key_len, out, fingerprint, cost_milli)
               : result_status(outcome);
}

struct entrance {
    struct rcu_section section;
    const struct view *view;
    struct counter_shard *shard;
};

/* Begins a read-side section, unless it returns false. */
static ALWAYS_INLINE bool enter(ratemap_policy *policy, uint32_t row, struct entrance *entrance)
{
    if (unlikely(!rcu_enter(&entrance->section)))
        return false;

    const struct view *view = entrance->view = atomic_load(&policy->view);
    if (unlikely(!view || view->fast_path_row != row || !view_is_current(view)) ||
        unlikely(counters_want_sample(entrance->shard = counters_for_cpu(view->block)))) {
        rcu_leave(entrance->section);
        return false;
    }
    return true;
}

static ALWAYS_INLINE int fast_path(const struct algorithm *algorithm, uint32_t row,
                                   ratemap_policy *policy, const void *key, size_t key_len,
                                   ratemap_decision *out, uint64_t fingerprint, uint64_t cost_milli)
{
    struct entrance entrance;
    if (unlikely(!enter(policy, row, &entrance)))
        return start_afresh(policy, key, key_len, out, fingerprint, cost_milli);

    const struct view *view = entrance.view;
    struct operation question = {
        ACTION_CHECK, BY_UNFENCED_CLOCK, fingerprint, {.cost = view_cost(view, cost_milli)}};
    struct slot_ref place;
    struct check_result outcome = likely(table_find_fast(&view->table, fingerprint, &place))
                                      ? decide_existing(algorithm, view, place, &question, out)
                                      : AGAIN;
    if (unlikely(outcome.flags != 0) &&
        !(algorithm->delay && outcome.flags == RESULT_DELAYED && !view->policy.dry_run))
        return carry_on(view, key, key_len, out, fingerprint, cost_milli, outcome.flags,
                        outcome.now);

    shared_increment(&entrance.shard->allowed);
    if (outcome.flags & RESULT_DELAYED)
        shared_increment(&entrance.shard->delayed);
    rcu_leave(entrance.section);
    return RATEMAP_OK;
}

/* Only where a lease has tokens to spare, and time to spare even if the glance was early. */
static ALWAYS_INLINE bool spend(const struct algorithm *algorithm, const struct view *view,
                                uint64_t fingerprint, uint64_t cost, ratemap_decision *out)
{
    struct slot_ref place;
    if (unlikely(!table_find_fast(&view->table, fingerprint, &place)))
        return false;

    struct lease_snapshot seen = lease_read(&view->table, place);
    if (unlikely(!clock_now_unfenced(&view->policy_clock.clock, &seen.now)))
        seen.now = clock_now(&view->policy_clock.clock);

    int64_t left = lease_balance(seen.state) - (int64_t)cost;
    seen.state = lease_with_balance(seen.state, left);
    if (unlikely(left < 0 || cost - 1 >= view->quota.capacity_milli ||
                 seen.now + UNFENCED_EARLY_MAX_NS >= seen.expires_ns ||
                 lease_needs_refill(seen.state)))
        return false;
    if (unlikely(!cas128(place.slot, place.seen, (struct pair){place.seen.tag, seen.state}))) {
        back_off(0);
        return false;
    }
    if (out) {
        struct global_estimate mirror = lease_global_estimate(algorithm, &view->quota, seen);
        decision_set_usage(algorithm, view, mirror.record, mirror.now, RATEMAP_REASON_OK, out);
    }
    return true;
}

static ALWAYS_INLINE int fast_path_leased(const struct algorithm *algorithm, uint32_t row,
                                          ratemap_policy *policy, const void *key, size_t key_len,
                                          ratemap_decision *out, uint64_t fingerprint,
                                          uint64_t cost_milli)
{
    struct entrance entrance;
    if (!(algorithm->takes & TAKES_LEASES) ||
        unlikely(!enter(policy, FAST_PATH_LEASED + row, &entrance)))
        return start_afresh(policy, key, key_len, out, fingerprint, cost_milli);

    const struct view *view = entrance.view;
    bool is_spent = spend(algorithm, view, fingerprint, quota_cost(&view->quota, cost_milli), out);
    if (likely(is_spent))
        shared_increment(&entrance.shard->allowed);
    rcu_leave(entrance.section);
    return likely(is_spent) ? RATEMAP_OK
                            : start_afresh(policy, key, key_len, out, fingerprint, cost_milli);
}

#define DEFINE_FAST_PATH(function, way, name, has_out)                                             \
    static FLATTEN int function(ratemap_policy *policy, const void *key, size_t key_len,           \
                                ratemap_decision *out, uint64_t fingerprint, uint64_t cost_milli)  \
    {                                                                                              \
        assume((out != NULL) == (has_out));                                                        \
        return way(&(name), ALGORITHM_##name, policy, key, key_len, out, fingerprint, cost_milli); \
    }
#define DEFINE_ALL(name, number)                                                                   \
    DEFINE_FAST_PATH(terse_##name, fast_path, name, false)                                         \
    DEFINE_FAST_PATH(full_##name, fast_path, name, true)                                           \
    DEFINE_FAST_PATH(terse_leased_##name, fast_path_leased, name, false)                           \
    DEFINE_FAST_PATH(full_leased_##name, fast_path_leased, name, true)
FOR_EACH_ALGORITHM(DEFINE_ALL)

#define ADDRESSES(name, number) [number] = {terse_##name, full_##name},
#define LEASED_ADDRESSES(name, number)                                                             \
    [FAST_PATH_LEASED + (number)] = {terse_leased_##name, full_leased_##name},

fast_path_check *fast_path_for(uint32_t row, bool has_out)
{
    static fast_path_check *const checks[][2] = {FOR_EACH_ALGORITHM(ADDRESSES)
                                                     FOR_EACH_ALGORITHM(LEASED_ADDRESSES)};
    return rcu_needs_fences() || row == FAST_PATH_NONE ? start_afresh : checks[row][has_out];
}
