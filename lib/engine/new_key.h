/* One attempt on a key that has no slot: allocate one, and store the key's first state in it. */
#pragma once

#include "algorithm/plain_counter.h"
#include "engine/attempt.h"
#include "engine/slot_alloc.h"

static ALWAYS_INLINE struct slot_alloc slot_alloc_for(const struct view *view,
                                                      const struct operation *op)
{
    return (struct slot_alloc){
        .fingerprint = op->fingerprint,
        .timing = op->timing,
        .evict_below = view->policy.when_full == WHEN_FULL_EVICT ? UINT64_MAX : 0,
    };
}

/* Evaluates a key that has no usage, and stores the result in `claim` unless that is NULL. */
static ALWAYS_INLINE struct check_result decide_new_key_at(const struct algorithm *algorithm,
                                                           const struct view *view,
                                                           const struct slot_ref *claim,
                                                           uint64_t now, const struct operation *op,
                                                           ratemap_decision *out)
{
    struct record record = {
        algorithm->initial_state(&view->params, now, claim ? claim->seen.state : 0),
        table_cells(&view->table, claim ? claim->slot : view->table.slots),
        NULL,
    };
    struct evaluation eval = evaluate(algorithm, view, record, now, op);

    if (claim)
        claim_permit(algorithm, view, *claim, now, op, &eval);
    if (out)
        fill_decision(algorithm, view, record, now, op, eval, out);
    if (claim && !commit(algorithm, view, *claim, slot_with_state(*claim, eval.state), now))
        return RETRY;
    return result_of(op, eval, now);
}

static ALWAYS_INLINE struct check_result
decide_new_key(const struct algorithm *algorithm, const struct view *view,
               const struct slot_ref *claim, const struct operation *op, ratemap_decision *out)
{
    return decide_new_key_at(algorithm, view, claim,
                             policy_clock_read(&view->policy_clock, op->timing), op, out);
}

static inline struct check_result decide_full(const struct view *view,
                                              const struct slot_alloc *alloc, ratemap_decision *out)
{
    bool allowed = view->policy.when_full == WHEN_FULL_ALLOW;

    if (out) {
        decision_init(view, allowed, RATEMAP_REASON_TABLE_FULL, out);
        if (allowed)
            out->remaining = out->limit;
        else
            out->retry_after_ns = out->more_after_ns = clamp_wait(alloc->room_after_ns);
    }
    return (struct check_result){.flags = RESULT_TABLE_FULL | (allowed ? 0U : RESULT_DENIED),
                                 .now = policy_clock_read(&view->policy_clock, alloc->timing)};
}

static inline bool needs_slot(const struct view *view, const struct operation *op)
{
    uint64_t cost = op->receipt.cost;

    if (is_check_or_peek(op->action))
        return cost > 0 && cost <= view->params.capacity;
    if (op->action == ACTION_UPDATE)
        return plain_would_create(op->update->request);
    return op->action == ACTION_CHARGE && cost > 0;
}

static ALWAYS_INLINE struct check_result
decide_absent(const struct algorithm *algorithm, const struct view *view, struct slot_alloc *alloc,
              const struct operation *op, ratemap_decision *out)
{
    bool claims = op->action != ACTION_PEEK;

    /* A key that may evict another always finds a slot, so a peek need not choose one. */
    if (!needs_slot(view, op) || (!claims && alloc->evict_below == UINT64_MAX))
        return view_is_current(view) ? decide_new_key(algorithm, view, NULL, op, out) : UNFINISHED;

    switch (claims ? slot_alloc_claim(algorithm, view, alloc)
                   : slot_alloc_choose(algorithm, view, alloc)) {
    case ALLOC_OK:
        if (view_has_override(view, op->fingerprint)) /* override.c (A) */
            return UNFINISHED;
        return decide_new_key(algorithm, view, claims ? &alloc->ref : NULL, op, out);
    case ALLOC_FULL:
        return decide_full(view, alloc, out);
    case ALLOC_STALE:
        return UNFINISHED;
    default:
        return RETRY;
    }
}
