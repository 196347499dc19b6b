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
#include "engine/fill_decision.h"
#include "engine/permit_cache.h"
#include "engine/settle.h"

/* In calls of cpu_relax. The first pause is about a third of a microsecond. */
#define BACK_OFF_FIRST     UINT64_C(16)
#define BACK_OFF_DOUBLINGS 2

/* What an operation would do to a record. Computing it writes nothing to the region. */
struct evaluation {
    uint32_t flags; /* for the check_result */
    bool writes;
    uint64_t state;
    uint64_t used;      /* see struct step */
    uint64_t cost_left; /* of a refund that needs more than one CAS */
    uint64_t refunded;
};

static ALWAYS_INLINE struct step step_for_action(const struct algorithm *algorithm,
                                                 const struct params *params, struct record record,
                                                 uint64_t now, const struct operation *op)
{
    const struct permit_calls *permits = algorithm->permits;
    struct receipt receipt = op->receipt;

    switch (op->action) {
    case ACTION_CHECK:
    case ACTION_PEEK:
        return algorithm->step(params, record, now, receipt.cost);
    case ACTION_CHARGE:
        return (struct step){true, .state = algorithm->charge(params, record, now, receipt.cost)};
    case ACTION_REFUND:
        return (struct step){true, .state = algorithm->refund(params, record, now, receipt.cost)};
    case ACTION_UNDO:
        return (struct step){true, .state = algorithm->undo(params, record, now, receipt)};
    case ACTION_RELEASE:
        return permits ? permits->release(params, record, now, receipt.permit) : (struct step){0};
    case ACTION_RENEW:
        return permits ? permits->renew(params, record, now, receipt.permit) : (struct step){0};
    default:
        return (struct step){true, .state = record.state};
    }
}

/* Whether the key has a whole token before the charge, and less than one after it. */
static ALWAYS_INLINE bool runs_dry(const struct algorithm *algorithm, const struct view *view,
                                   struct record record, uint64_t now, uint64_t cost)
{
    const struct params *params = &view->params;
    uint64_t one = view->cost_of_one;

    return !algorithm->step(params, record, now, min_u64(cost + one, INT64_MAX)).admitted &&
           algorithm->step(params, record, now, one).admitted;
}

static ALWAYS_INLINE bool charges(const struct operation *op)
{
    return op->receipt.cost > 0 && (op->action == ACTION_CHECK || op->action == ACTION_CHARGE);
}

/* Both usages are for the same time, so no refill or expiry counts as freed. */
static inline uint64_t usage_freed(const struct view *view, struct record record, uint64_t state,
                                   uint64_t now)
{
    const struct algorithm *algorithm = view->algorithm;
    struct record after = {state, record.cells, NULL};

    return subtract_or_zero(algorithm->usage(&view->params, record, now).used,
                            algorithm->usage(&view->params, after, now).used);
}

static ALWAYS_INLINE struct evaluation evaluate(const struct algorithm *algorithm,
                                                const struct view *view, struct record record,
                                                uint64_t now, const struct operation *op)
{
    const struct params *params = &view->params;
    enum action action = op->action;
    uint64_t cost = op->receipt.cost;
    struct step step = {true, .state = record.state};

    if (likely(cost > 0))
        step = step_for_action(algorithm, params, record, now, op);
    if (unlikely(!step.admitted))
        return (struct evaluation){.flags = RESULT_DENIED};

    struct evaluation eval = {
        .writes = cost > 0 && action != ACTION_PEEK, .state = step.state, .used = step.used};

    if (charges(op) && unlikely(!step.has_spare_token) &&
        runs_dry(algorithm, view, record, now, cost))
        eval.flags |= RESULT_RAN_DRY;
    if (algorithm->delay && is_check_or_peek(action) &&
        algorithm->is_delayed(params, (struct record){step.state, record.cells, NULL}, now))
        eval.flags |= RESULT_DELAYED;
    if (unlikely(action == ACTION_REFUND))
        eval.refunded = usage_freed(view, record, step.state, now);
    if (algorithm->permits && action == ACTION_REFUND) {
        uint64_t taken = algorithm->permits->refundable(params, record, now);
        eval.cost_left = taken > 0 ? subtract_or_zero(cost, taken) : 0;
    }
    return eval;
}

static ALWAYS_INLINE struct check_result result_of(const struct operation *op,
                                                   struct evaluation eval, uint64_t now)
{
    if (unlikely(op->action == ACTION_REFUND))
        return (struct check_result){.flags = eval.flags, .refunded = eval.refunded};
    return (struct check_result){.flags = eval.flags, .now = now};
}

/* `record` is the one that was evaluated, but its summary includes what `eval` writes. */
static ALWAYS_INLINE void fill_decision(const struct algorithm *algorithm, const struct view *view,
                                        struct record record, uint64_t now,
                                        const struct operation *op, struct evaluation eval,
                                        ratemap_decision *out)
{
    const struct params *params = &view->params;
    struct record after = {eval.state, record.cells, record.summary};

    if (unlikely(eval.flags & RESULT_DENIED)) {
        decision_set_denied(algorithm, view, record, now, op->receipt.cost, out);
        return;
    }
    if (algorithm->usage_of && op->action == ACTION_CHECK && eval.writes)
        decision_set(algorithm, view, after, now, algorithm->usage_of(params, eval.used, now),
                     RATEMAP_REASON_OK, out);
    else
        decision_set_usage(algorithm, view, op->action == ACTION_PEEK ? record : after, now,
                           RATEMAP_REASON_OK, out);
    if (algorithm->delay && (eval.flags & RESULT_DELAYED))
        out->delay_ns = clamp_wait(algorithm->delay(params, after, now));
    if (algorithm->permits && charges(op))
        out->permit = permit_pack(op->fingerprint, algorithm->permits->newest(params, after));
}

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
            return (struct check_result){.flags = RESULT_RETRY | RESULT_CAS_FAILED};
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
