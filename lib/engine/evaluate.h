/* Putting one question to an algorithm. Nothing here writes to the region. */
#pragma once

#include "engine/decide.h"
#include "engine/fill_decision.h"

struct verdict {
    uint32_t flags; /* of the outcome */
    bool writes;
    uint64_t state;
    uint64_t cost_left; /* of a refund that takes more than one swap */
};

static ALWAYS_INLINE struct step propose(const struct algorithm *algorithm,
                                         const struct params *params, struct record record,
                                         uint64_t now, const struct operation *question)
{
    const struct permit_calls *permits = algorithm->permits;
    struct receipt terms = question->terms;

    switch (question->action) {
    case ACTION_CHECK:
    case ACTION_PEEK:
        return algorithm->step(params, record, now, terms.cost);
    case ACTION_CHARGE:
        return (struct step){true, .state = algorithm->charge(params, record, now, terms.cost)};
    case ACTION_REFUND:
        return (struct step){true, .state = algorithm->refund(params, record, now, terms.cost)};
    case ACTION_UNDO:
        return (struct step){true, .state = algorithm->undo(params, record, now, terms)};
    case ACTION_RELEASE:
        return permits ? permits->release(params, record, now, terms.permit) : (struct step){0};
    case ACTION_RENEW:
        return permits ? permits->renew(params, record, now, terms.permit) : (struct step){0};
    default:
        return (struct step){true, .state = record.state};
    }
}

/* Whether a charge takes the key from having a whole token to having less. */
static ALWAYS_INLINE bool runs_dry(const struct algorithm *algorithm, const struct view *view,
                                   struct record record, uint64_t now, uint64_t cost)
{
    const struct params *params = &view->params;
    uint64_t one = view->cost_of_one;

    return unlikely(
               !algorithm->step(params, record, now, min_u64(cost + one, INT64_MAX)).admitted) &&
           algorithm->step(params, record, now, one).admitted;
}

static ALWAYS_INLINE bool charges(const struct operation *question)
{
    return question->terms.cost > 0 &&
           (question->action == ACTION_CHECK || question->action == ACTION_CHARGE);
}

static ALWAYS_INLINE struct verdict judge(const struct algorithm *algorithm,
                                          const struct view *view, struct record record,
                                          uint64_t now, const struct operation *question)
{
    const struct params *params = &view->params;
    enum action action = question->action;
    uint64_t cost = question->terms.cost;
    struct step step = {true, .state = record.state};

    if (likely(cost > 0))
        step = propose(algorithm, params, record, now, question);
    if (unlikely(!step.admitted))
        return (struct verdict){.flags = RESULT_DENIED};

    struct verdict verdict = {.writes = cost > 0 && action != ACTION_PEEK, .state = step.state};

    if (charges(question) && unlikely(!step.has_spare_token) &&
        runs_dry(algorithm, view, record, now, cost))
        verdict.flags |= RESULT_RAN_DRY;
    if (algorithm->delay && (action == ACTION_CHECK || action == ACTION_PEEK) &&
        algorithm->is_delayed(params, (struct record){step.state, record.cells}, now))
        verdict.flags |= RESULT_DELAYED;
    if (algorithm->permits && action == ACTION_REFUND) {
        uint64_t taken = algorithm->permits->refundable(params, record, now);
        verdict.cost_left = taken > 0 ? subtract_or_zero(cost, taken) : 0;
    }
    return verdict;
}

/* `record` is the one that was judged. */
static ALWAYS_INLINE void explain(const struct algorithm *algorithm, const struct view *view,
                                  struct record record, uint64_t now,
                                  const struct operation *question, struct verdict verdict,
                                  ratemap_decision *out)
{
    const struct params *params = &view->params;
    struct record after = {verdict.state, record.cells};

    if (unlikely(verdict.flags & RESULT_DENIED)) {
        decision_set_denied(algorithm, view, record, now, question->terms.cost, out);
        return;
    }
    decision_set_usage(algorithm, view, question->action == ACTION_PEEK ? record : after, now,
                       RATEMAP_REASON_OK, out);
    if (algorithm->delay && (verdict.flags & RESULT_DELAYED))
        out->delay_ns = clamp_wait(algorithm->delay(params, after, now));
    if (algorithm->permits && charges(question))
        out->permit = permit_pack(question->fingerprint, algorithm->permits->newest(params, after));
}
