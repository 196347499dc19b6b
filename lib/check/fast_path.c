/* A check that is decided on its first attempt runs through one function that is compiled for its
 * algorithm. Every other case goes to the slow path in call.h, which can handle any check.
 */
#include "check/fast_path.h"

#include "check/bans.h"
#include "check/call.h"
#include "cluster/check/from_lease.h"
#include "engine/attempt.h"
#include "fair_share/decide.h"

/* With a local variable here, gcc would copy the struct, and stall on the stores that filled it. */
static ALWAYS_INLINE struct call call_of(ratemap_policy *policy, const void *key,
                                         struct packed_args packed, uint64_t fingerprint,
                                         uint64_t cost_milli)
{
    return (struct call){policy,
                         ACTION_CHECK,
                         BY_UNFENCED_CLOCK,
                         .is_counted = true,
                         .key = key,
                         .key_len = packed.key_len,
                         .fingerprint = fingerprint,
                         .receipt.cost = cost_milli,
                         .flags = packed.flags};
}

static NEVER_INLINE int slow_path(ratemap_policy *policy, const void *key,
                                  struct packed_args packed, ratemap_decision *out,
                                  uint64_t fingerprint, uint64_t cost_milli)
{
    struct call call = call_of(policy, key, packed, fingerprint, cost_milli);
    int status = result_status(packed.flags & RATEMAP_NOWAIT ? call_start(&call, out)
                                                             : call_run(&call, out));

    if (unlikely(status < 0) && out)
        decision_set_error(policy, status, out);
    return status;
}

/* Only the slow path starts a ban or a wait, and looks for the permits of dead owners. */
static ALWAYS_INLINE bool denial_needs_slow_path(const struct view *view, uint64_t now)
{
    return view->policy.ban.step_count > 0 || view->waiters ||
           owner_scan_is_due(&view->owners, now);
}

/* Finishes a check whose first attempt was not a plain verdict, and leaves the RCU section. */
static NEVER_INLINE int finish_attempt(const struct view *view, const void *key,
                                       struct packed_args packed, ratemap_decision *out,
                                       uint64_t fingerprint, uint64_t cost_milli, uint32_t flags,
                                       uint64_t now)
{
    struct check_result result = {.flags = flags, .now = now};
    struct call call = call_of(view->handle, key, packed, fingerprint, cost_milli);

    if (result.flags & RESULT_CAS_FAILED)
        back_off(0);
    else
        call.timing = BY_CLOCK;
    if (result.flags & RESULT_RETRY)
        result = view->fair.area ? UNFINISHED : decide_on_host(view, &call, out);
    if ((result.flags & RESULT_DENIED) && denial_needs_slow_path(view, result.now))
        result = UNFINISHED;
    result = call_finish(view, &call, result, out);
    urcu_bp_read_unlock();
    return result.flags & RESULT_UNFINISHED
               ? slow_path(call.policy, key, packed, out, fingerprint, cost_milli)
               : result_status(result);
}

/* Finishes a check whose key may have a record, and leaves the RCU section. A banned key is often
 * the busiest, so it is denied here. The unfenced time may be early, hence the margin. */
static NEVER_INLINE FLATTEN int finish_with_record(const struct view *view, const void *key,
                                                   struct packed_args packed, ratemap_decision *out,
                                                   uint64_t fingerprint, uint64_t cost_milli,
                                                   struct rcu_section section)
{
    struct call call = call_of(view->handle, key, packed, fingerprint, cost_milli);
    struct record_ref ban = record_find_active(
        &view->records->current, record_fingerprint(fingerprint, view->salt, RATEMAP_RECORD_BAN));
    uint64_t now;

    if (!ban.head.slot || view->policy.dry_run ||
        !policy_clock_unfenced(&view->policy_clock, &now) ||
        now + UNFENCED_EARLY_MAX_NS >= ban.head.seen.state ||
        (out && filter_may_contain_several(view->filter, fingerprint ^ view->salt) &&
         view_has_override(view, fingerprint))) {
        rcu_leave(section);
        return slow_path(call.policy, key, packed, out, fingerprint, cost_milli);
    }
    if (out) {
        decision_init(view, false, RATEMAP_REASON_BANNED, out);
        decision_set_banned(out, time_left_ns(ban.head.seen.state, now));
    }
    call_count(view, &call, (struct check_result){RESULT_DENIED | RESULT_BANNED, .now = now});
    rcu_leave(section);
    return RATEMAP_DENIED;
}

struct fast_context {
    struct rcu_section section;
    const struct view *view;
};

/* Enters an RCU read-side section if the fast path applies. A check whose latency is to be sampled
 * takes the slow path. */
static ALWAYS_INLINE bool enter(ratemap_policy *policy, uint32_t row, struct fast_context *context)
{
    if (unlikely(!rcu_enter(&context->section)))
        return false;

    const struct view *view = context->view = atomic_load(&policy->view);
    if (unlikely(!view || view->fast_path_row != row || !view_is_current(view)) ||
        unlikely(counters_want_sample(view->block))) {
        rcu_leave(context->section);
        return false;
    }
    return true;
}

static ALWAYS_INLINE struct check_result attempt_first(const struct algorithm *algorithm,
                                                       const struct view *view, struct call *call,
                                                       struct slot_ref ref, ratemap_decision *out)
{
    struct operation op = {ACTION_CHECK, BY_UNFENCED_CLOCK, call->fingerprint,
                           .receipt.cost = view_cost(view, call->receipt.cost)};

    if (algorithm == &fair_pool)
        return in_flight_decide(view, call, weight_in(call->flags), out);
    if (algorithm == &fair_rate)
        return likely(ref.slot) ? rate_try_fast(view, call, &ref, out) : RETRY;
    return likely(ref.slot)
               ? decide_existing(algorithm, view, ref, &op, out)
               : view->deciders.check_new_key(view, op.fingerprint, op.receipt.cost, out);
}

static ALWAYS_INLINE int fast_path(const struct algorithm *algorithm, uint32_t row,
                                   ratemap_policy *policy, const void *key,
                                   struct packed_args packed, ratemap_decision *out,
                                   uint64_t fingerprint, uint64_t cost_milli)
{
    struct fast_context context;
    if (((algorithm->takes & TAKES_HOLD) && (packed.flags & RATEMAP_OWNED)) ||
        unlikely(!enter(policy, row, &context)))
        return slow_path(policy, key, packed, out, fingerprint, cost_milli);

    const struct view *view = context.view;
    struct slot_ref ref =
        algorithm == &fair_pool ? (struct slot_ref){0} : table_find(&view->table, fingerprint);
    if (view_may_have_record(view, fingerprint)) /* after the slot is read: engine/override.c (A) */
        return finish_with_record(view, key, packed, out, fingerprint, cost_milli, context.section);

    struct call call = call_of(policy, key, packed, fingerprint, cost_milli);
    struct check_result result = attempt_first(algorithm, view, &call, ref, out);

    /* Each usual result is counted by a copy that is compiled for its flags. */
    if (likely(result.flags == 0))
        call_count(view, &call, (struct check_result){0});
    else if (result.flags == RESULT_DENIED && view->denial_is_final &&
             !((algorithm->takes & TAKES_HOLD) && owner_scan_is_due(&view->owners, result.now)))
        call_count(view, &call, (struct check_result){RESULT_DENIED, .now = result.now});
    else if (algorithm->delay && result.flags == RESULT_DELAYED && !view->policy.dry_run)
        call_count(view, &call, (struct check_result){.flags = RESULT_DELAYED});
    else
        return finish_attempt(view, key, packed, out, fingerprint, cost_milli, result.flags,
                              result.now);
    rcu_leave(context.section);
    return result.flags == RESULT_DENIED ? RATEMAP_DENIED : RATEMAP_OK;
}

static ALWAYS_INLINE int fast_path_leased(const struct algorithm *algorithm, uint32_t row,
                                          ratemap_policy *policy, const void *key,
                                          struct packed_args packed, ratemap_decision *out,
                                          uint64_t fingerprint, uint64_t cost_milli)
{
    struct fast_context context;
    if (!(algorithm->takes & TAKES_LEASES) ||
        unlikely(!enter(policy, FAST_PATH_LEASED + row, &context)))
        return slow_path(policy, key, packed, out, fingerprint, cost_milli);

    const struct view *view = context.view;
    if (view_may_have_record(view, fingerprint))
        return finish_with_record(view, key, packed, out, fingerprint, cost_milli, context.section);

    uint64_t cost = quota_cost(&view->quota, cost_milli);
    bool is_spent = lease_try_fast(algorithm, view, fingerprint, cost, out);
    if (likely(is_spent))
        COUNT(view->block, allowed);
    rcu_leave(context.section);
    return likely(is_spent) ? RATEMAP_OK
                            : slow_path(policy, key, packed, out, fingerprint, cost_milli);
}

#define DEFINE_FAST_PATH(function, body, name, has_out)                                            \
    static FLATTEN int function(ratemap_policy *policy, const void *key,                           \
                                struct packed_args packed, ratemap_decision *out,                  \
                                uint64_t fingerprint, uint64_t cost_milli)                         \
    {                                                                                              \
        assume((out != NULL) == (has_out));                                                        \
        return body(&(name), ALGORITHM_##name, policy, key, packed, out, fingerprint, cost_milli); \
    }
#define DEFINE_ALL(name, number)                                                                   \
    DEFINE_FAST_PATH(verdict_only_##name, fast_path, name, false)                                  \
    DEFINE_FAST_PATH(full_##name, fast_path, name, true)                                           \
    DEFINE_FAST_PATH(verdict_only_leased_##name, fast_path_leased, name, false)                    \
    DEFINE_FAST_PATH(full_leased_##name, fast_path_leased, name, true)
FOR_EACH_ALGORITHM(DEFINE_ALL)

#define ADDRESSES(name, number) [number] = {verdict_only_##name, full_##name},
#define LEASED_ADDRESSES(name, number)                                                             \
    [FAST_PATH_LEASED + (number)] = {verdict_only_leased_##name, full_leased_##name},

fast_path_check *fast_path_for(uint32_t row, bool has_out)
{
    static fast_path_check *const checks[][2] = {FOR_EACH_ALGORITHM(ADDRESSES)
                                                     FOR_EACH_ALGORITHM(LEASED_ADDRESSES)};
    return rcu_needs_fences() || row == FAST_PATH_NONE ? slow_path : checks[row][has_out];
}

static ALWAYS_INLINE int check(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                               ratemap_decision *out)
{
    struct call call;
    int status = call_prepare(&call, policy, key, key_len, cost);

    if (likely(status == RATEMAP_OK)) {
        /* Prefetching this early lets the cache miss overlap the end of the previous check. */
        table_hint_prefetch(&policy->table, call.fingerprint, BOTH_GROUPS);
        return fast_path_run(&call, 0, out);
    }
    if (out)
        decision_set_error(policy, status, out);
    return status;
}

static NEVER_INLINE int check_any(ratemap_policy *policy, const void *key, size_t key_len,
                                  double cost, ratemap_decision *out)
{
    return check(policy, key, key_len, cost, out);
}

FLATTEN int ratemap_check(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                          ratemap_decision *out)
{
    if (unlikely(!policy || !key || !is_short_key_at_unit_cost(key_len, cost)))
        return check_any(policy, key, key_len, cost, out);
    return check(policy, key, key_len, 1, out);
}
