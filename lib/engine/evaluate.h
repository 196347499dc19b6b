/* Evaluates an operation on a record, and describes the result. Nothing here writes to the region.
 */
#pragma once

#include "engine/fill_decision.h"

/* What an operation would do to a record. */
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

    if (algorithm->update && op->update)
        return algorithm->update(record, now, op->update);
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
