/* Each attempt reads the pool, evaluates the call, and takes effect by one CAS. As in
 * engine/attempt.h, a decision that writes nothing is valid only if the pool is unchanged. */
#include "fair_share/in_flight.h"

#include "engine/attempt.h"
#include "fair_share/backlog.h"
#include "fair_share/key_names.h"
#include "fair_share/pool.h"

/* Permits are released long before they expire, so nobody knows when one will be free. */
#define RETRY_AFTER_NS NS_PER_SECOND

/* What a scan of the pool has found for one key. */
struct scan {
    struct permit_summary room; /* only `first_free` and `extent` */
    struct pool_permit newest;  /* the key's; its amount is 0 if there is none */
    struct shares shares;
};

static ALWAYS_INLINE void scan_pool(const struct pool *pool, struct scan *scan)
{
    struct shares *shares = &scan->shares;
    struct pool_permit permit;

    scan->room = (struct permit_summary){0};
    scan->newest = (struct pool_permit){0};
    shares->held = shares->own.held = shares->rival_count = 0;
    for (uint64_t at = 0; pool_next(pool, &at, &permit);) {
        scan->room.first_free += scan->room.first_free == permit.index;
        scan->room.extent = at;
        shares->held += permit.entry.amount;
        if (permit.fingerprint != shares->own.fingerprint)
            continue;
        shares->own.held += permit.entry.amount;
        if (permit.entry.expiry_us >= scan->newest.entry.expiry_us)
            scan->newest = permit;
    }
}

/* Rivals matter only to a key that holds a permit. */
static ALWAYS_INLINE void find_rivals(const struct pool *pool, struct shares *shares)
{
    struct pool_permit permit;

    shares->rival_count = 0;
    if (shares->own.held == 0)
        return;
    backlog_read(pool->area, pool->now, shares);
    for (uint64_t at = 0; shares->rival_count > 0 && pool_next(pool, &at, &permit);) {
        for (size_t i = 0; i < shares->rival_count; i++) {
            if (shares->rivals[i].fingerprint == backlog_key(permit.fingerprint))
                shares->rivals[i].held += permit.entry.amount;
        }
    }
}

static ALWAYS_INLINE void fill(const struct view *view, const struct pool *pool, struct scan *scan,
                               ratemap_reason reason, ratemap_decision *out)
{
    const struct shares *shares = &scan->shares;
    uint64_t remaining = shares_remaining(shares);

    decision_init(view, reason == RATEMAP_REASON_OK, reason, out);
    out->remaining = (double)(int64_t)remaining;
    out->debt = (double)(int64_t)subtract_or_zero(shares->held, shares->limit);
    out->more_after_ns = remaining < shares->limit ? (int64_t)RETRY_AFTER_NS : 0;
    if (shares->own.held > 0)
        out->reset_after_ns =
            clamp_wait(subtract_or_zero(scan->newest.entry.expiry_us * NS_PER_US, pool->now));
    if (reason != RATEMAP_REASON_OK)
        out->retry_after_ns =
            reason == RATEMAP_REASON_TOO_COSTLY ? RATEMAP_NEVER : (int64_t)RETRY_AFTER_NS;
}

static ALWAYS_INLINE struct check_result unchanged(const struct pool *pool, uint32_t flags)
{
    return pair_is_unchanged(pool->ref.slot, pool->ref.seen)
               ? (struct check_result){flags, .now = pool->now}
               : RETRY;
}

static ALWAYS_INLINE struct check_result acquire(const struct view *view, const struct call *call,
                                                 const struct pool *pool, struct scan *scan,
                                                 uint64_t cost, ratemap_decision *out)
{
    struct record next = pool->record;

    next.state =
        call->action == ACTION_CHARGE
            ? permits_charge(&pool->params, pool->record, pool->now, cost)
            : permits_acquire(&pool->params, pool->record, scan->room, scan->room.first_free, cost);
    if (call->ownership)
        next.state =
            ownership_claim(call->ownership, (struct acquisition){&pool->params, pool->ref, next,
                                                                  call->fingerprint, pool->now});
    if (out) {
        scan->shares.held += min_u64(cost, ENTRY_AMOUNT_MAX);
        scan->shares.own.held += min_u64(cost, ENTRY_AMOUNT_MAX);
        scan->newest.entry.expiry_us = round_up_to_us(pool->now + pool->params.window_ns);
        find_rivals(pool, &scan->shares);
        fill(view, pool, scan, RATEMAP_REASON_OK, out);
        out->permit = permit_pack(call->fingerprint, permits_newest(&pool->params, next));
    }
    if (unlikely(!pool_commit(pool, view, call->fingerprint, next.state)))
        return CAS_FAILED;
    key_name_note(view, call, pool->now);
    return (struct check_result){.now = pool->now};
}

/* A request that may wait is tried many times, and so is one that is checked again after the
 * permits of dead owners have been freed. */
static NEVER_INLINE void note_denial(const struct view *view, const struct call *call,
                                     const struct pool *pool, const struct shares *shares,
                                     uint64_t cost)
{
    backlog_add(pool->area, pool->now, shares, cost,
                view->policy.wait.max_wait_ns > 0 || call->has_reclaimed);
    key_name_note(view, call, pool->now);
}

static ALWAYS_INLINE struct check_result check(const struct view *view, const struct call *call,
                                               const struct pool *pool, struct scan *scan,
                                               uint64_t cost, ratemap_decision *out)
{
    find_rivals(pool, &scan->shares);

    ratemap_reason reason = cost > scan->shares.limit ? RATEMAP_REASON_TOO_COSTLY
                            : cost == 0 || shares_admit(&scan->shares, cost)
                                ? RATEMAP_REASON_OK
                                : RATEMAP_REASON_OVERLOADED;
    if (likely(reason == RATEMAP_REASON_OK && call->action == ACTION_CHECK && cost > 0))
        return acquire(view, call, pool, scan, cost, out);

    struct check_result result = unchanged(pool, reason == RATEMAP_REASON_OK ? 0 : RESULT_DENIED);
    if (out)
        fill(view, pool, scan, reason, out);
    if (call->used)
        *call->used = (double)scan->shares.own.held;
    if (result.flags == RESULT_DENIED && reason == RATEMAP_REASON_OVERLOADED &&
        (call->action == ACTION_CHECK || call->precedes_check))
        note_denial(view, call, pool, &scan->shares, cost);
    return result;
}

/* Shrinks the key's newest permit, and asks for another attempt while `cost` has more to take. */
static struct check_result take_back(const struct view *view, const struct call *call,
                                     const struct pool *pool, const struct scan *scan,
                                     uint64_t *cost)
{
    uint64_t taken = min_u64(scan->newest.entry.amount, *cost);
    uint64_t state = permits_modify(&pool->params, pool->record, WRITE_SHRINK, scan->newest.index,
                                    scan->newest.entry.amount - taken);

    if (!pool_commit(pool, view, call->fingerprint, state))
        return CAS_FAILED;
    *cost -= taken;
    if (call->refunded)
        *call->refunded += (double)taken;
    return RETRY;
}

static ALWAYS_INLINE struct check_result
change_permit(const struct view *view, const struct call *call, const struct pool *pool)
{
    struct step step = permits_change(&pool->params, pool->record, pool->now, call->receipt.permit,
                                      call->action == ACTION_RENEW ? WRITE_RENEW : WRITE_SHRINK);

    if (unlikely(!step.admitted))
        return unchanged(pool, RESULT_DENIED);
    return pool_commit(pool, view, call->fingerprint, step.state)
               ? (struct check_result){.now = pool->now}
               : CAS_FAILED;
}

/* An early time only makes a permit seem to be held for longer. That is safe except for a renewal,
 * which could revive a permit that another caller has counted as expired. */
static ALWAYS_INLINE uint64_t read_time(const struct view *view, const struct call *call)
{
    uint64_t now;

    if (call->timing <= BY_UNFENCED_CLOCK && call->action != ACTION_RENEW &&
        likely(policy_clock_unfenced(&view->policy_clock, &now)))
        return now;
    return policy_clock_read(&view->policy_clock, call->timing);
}

static ALWAYS_INLINE struct check_result attempt_on(const struct view *view,
                                                    const struct call *call,
                                                    const struct pool *pool, struct scan *scan,
                                                    uint64_t *cost, ratemap_decision *out)
{
    enum action action = call->action;

    if (action == ACTION_RELEASE || action == ACTION_RENEW || action == ACTION_UNDO)
        return change_permit(view, call, pool);

    scan_pool(pool, scan);
    if (likely(is_check_or_peek(action)))
        return check(view, call, pool, scan, *cost, out);
    if (action == ACTION_CHARGE && *cost > 0)
        return acquire(view, call, pool, scan, *cost, out);
    if (action != ACTION_CHARGE && *cost > 0 && scan->shares.own.held > 0)
        return take_back(view, call, pool, scan, cost);
    return check(view, call, pool, scan, 0, out);
}

FLATTEN struct check_result in_flight_decide(const struct view *view, struct call *call,
                                             uint64_t weight, ratemap_decision *out)
{
    uint64_t cost = view_cost(view, call->receipt.cost);
    struct pool pool;
    struct scan scan; /* too large to clear */

    pool_init(&pool, view);
    scan.shares.limit = view->params.capacity;
    scan.shares.reserve = view->fair.reserve;
    scan.shares.own = (struct contender){call->fingerprint, .weight = weight};
    if (unlikely(call->action == ACTION_RESET)) {
        backlog_remove(pool.area, call->fingerprint);
        cost = INT64_MAX;
    }

    for (unsigned failures = 0;;) {
        pool_load(&pool, view);
        pool.now = read_time(view, call);

        struct check_result result = attempt_on(view, call, &pool, &scan, &cost, out);
        if (likely(!(result.flags & RESULT_RETRY)))
            return result;
        if (result.flags & RESULT_CAS_FAILED)
            back_off(failures++);
    }
}
