/* One attempt on a key that has a slot: read the slot, evaluate the algorithm, and CAS.
 *
 *   (A) A change takes effect at one CAS, which succeeds only if the slot still holds the key and
 *       the state that were evaluated. A process that dies before the CAS changes nothing. One that
 *       dies after it leaves one request charged.
 *   (B) A decision that changes nothing writes nothing. It is valid only if the slot was the same
 *       before and after the time was read.
 *   (C) A check's first attempt reads the clock without a fence, so its time may be slightly older
 *       than the record. Its result is valid only if the record's own time would give the same one.
 *       Usage only falls with time, so a denial is valid if it still holds UNFENCED_EARLY_MAX_NS
 *       later. An admission is valid unless the algorithm's may_be_newer says otherwise.
 *
 * (A) and (B) compare only the slot, so they require only that the loads stay in order.
 * policy_clock.h explains why the time is read after the slot.
 */
#pragma once

#include "base/cpu.h"
#include "engine/evaluate.h"
#include "engine/permit_cache.h"
#include "engine/settle.h"

/* In calls of cpu_relax. The first pause is about a third of a microsecond. */
#define BACK_OFF_FIRST     UINT64_C(16)
#define BACK_OFF_DOUBLINGS 2

/* A given time may lag the clock. A record that was charged by the clock since then must not be
 * mistaken for an expired one. */
static ALWAYS_INLINE uint64_t evaluation_time(const struct algorithm *algorithm,
                                              const struct view *view, struct record record,
                                              enum timing timing)
{
    if (likely(timing == BY_CLOCK || timing == BY_UNFENCED_CLOCK))
        return policy_clock_now(&view->policy_clock);

    uint64_t given = policy_clock_given(&view->policy_clock);
    if (timing == AS_GIVEN && algorithm->is_live(&view->params, record, given))
        return given;

    uint64_t latest = policy_clock_latest(&view->policy_clock);
    return timing == AS_LATEST || algorithm->is_live(&view->params, record, latest) ? latest
                                                                                    : given;
}

static ALWAYS_INLINE bool commit(const struct algorithm *algorithm, const struct view *view,
                                 struct slot_ref ref, struct pair stored, uint64_t now)
{
    policy_clock_raise_bound(&view->policy_clock, now);
    if (unlikely(!cas128(ref.slot, ref.seen, stored))) /* (A) */
        return false;
    if (algorithm->settle)
        algorithm->settle(&view->params, ref.slot, stored, table_cells(&view->table, ref.slot),
                          now);
    return true;
}

/* Records the owner of the permit that `eval` would acquire, which changes its state. */
static ALWAYS_INLINE void claim_permit(const struct algorithm *algorithm, const struct view *view,
                                       struct slot_ref ref, uint64_t now,
                                       const struct operation *op, struct evaluation *eval)
{
    if (algorithm->permits && op->ownership && eval->writes) {
        struct record next = {eval->state, table_cells(&view->table, ref.slot), NULL};

        eval->state = ownership_claim(
            op->ownership, (struct acquisition){&view->params, ref, next, op->fingerprint, now});
    }
}

/* Makes an evaluation take effect, or confirms that it is still true. */
static ALWAYS_INLINE struct check_result conclude(const struct algorithm *algorithm,
                                                  const struct view *view, struct slot_ref ref,
                                                  struct record record, uint64_t now,
                                                  bool may_be_early, struct operation *op,
                                                  struct evaluation eval, ratemap_decision *out)
{
    if (may_be_early && eval.flags == RESULT_DENIED &&
        algorithm->step(&view->params, record, now + UNFENCED_EARLY_MAX_NS, op->receipt.cost)
            .admitted) /* (C) */
        return RETRY;

    /* The CAS validates only the cells that were read before it. An algorithm without cells fills
     * in the decision afterwards, so that the CAS does not wait for that work. */
    if (out && algorithm->settle)
        fill_decision(algorithm, view, record, now, op, eval, out);
    if (eval.writes) {
        struct pair stored = {ref.seen.tag, eval.state};
        if (unlikely(!commit(algorithm, view, ref, stored, now)))
            return CAS_FAILED;
    } else if (unlikely(!pair_is_unchanged(ref.slot, ref.seen))) { /* (B) */
        return RETRY;
    }
    if (out && !algorithm->settle)
        fill_decision(algorithm, view, record, now, op, eval, out);

    if (eval.cost_left > 0) {
        op->receipt.cost = eval.cost_left;
        eval.flags = RESULT_UNFINISHED;
    }
    return result_of(op, eval, now);
}

/* decide_at for a key that holds many permits. */
struct check_result decide_with_permit_cache(const struct view *view, struct shared_pair *slot,
                                             struct pair seen, uint64_t now, bool may_be_early,
                                             struct operation *op, ratemap_decision *out);

/* `ref` is settled, and `now` was read after it. `may_be_early` is set after an unfenced read. */
static ALWAYS_INLINE struct check_result decide_at(const struct algorithm *algorithm,
                                                   const struct view *view, struct slot_ref ref,
                                                   uint64_t now, bool may_be_early,
                                                   struct operation *op, ratemap_decision *out)
{
    if (algorithm->permits && unlikely(permit_cache_applies(view, ref.seen.state, op->action))) {
        struct operation copy = *op; /* so that the caller's can stay in registers */
        return decide_with_permit_cache(view, ref.slot, ref.seen, now, may_be_early, &copy, out);
    }

    struct record record = view_record(view, ref);
    struct evaluation eval = evaluate(algorithm, view, record, now, op);

    /* A denial gets its own copy of `conclude`, which is compiled for its constant flags. */
    if (unlikely(eval.flags == RESULT_DENIED))
        return conclude(algorithm, view, ref, record, now, may_be_early, op,
                        (struct evaluation){.flags = RESULT_DENIED}, out);
    claim_permit(algorithm, view, ref, now, op, &eval);
    return conclude(algorithm, view, ref, record, now, false, op, eval, out);
}

static ALWAYS_INLINE struct check_result decide_existing(const struct algorithm *algorithm,
                                                         const struct view *view,
                                                         struct slot_ref ref, struct operation *op,
                                                         ratemap_decision *out)
{
    if (unlikely(!was_settled(algorithm, view, ref)))
        return RETRY;

    struct record record = view_record(view, ref);
    uint64_t now;

    /* After a release or a refund, no unfenced time will do, so reading one would be wasted. */
    bool is_unfenced = op->timing == BY_UNFENCED_CLOCK &&
                       !(algorithm->settle && may_be_newer(algorithm, view, record, INT64_MAX)) &&
                       policy_clock_unfenced(&view->policy_clock, &now) &&
                       !may_be_newer(algorithm, view, record, now);
    if (unlikely(!is_unfenced))
        now = evaluation_time(algorithm, view, record, op->timing);
    return decide_at(algorithm, view, ref, now, is_unfenced, op, out);
}

/* Lets the winner of a race keep the cache line for several checks. An immediate retry would move
 * the line between cores on every check. The pause is bounded, so checks stay lock-free. */
static inline void back_off(unsigned failures)
{
    for (uint64_t i = BACK_OFF_FIRST << min_u64(failures, BACK_OFF_DOUBLINGS); i > 0; i--)
        cpu_relax();
}
