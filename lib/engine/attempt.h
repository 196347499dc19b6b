/* One attempt on a key that holds a slot: read it, ask the algorithm, and swap.
 *
 *   (A) A change takes effect at one swap, which succeeds only if the slot still holds the key and
 *       the state that were judged. Dying before it changes nothing; dying after it leaves one
 *       request charged.
 *   (B) A decision that changes nothing writes nothing. It stands only if the slot was the same
 *       before and after the time was read.
 *   (C) A check's first attempt may have a time that is a moment older than the record. Its verdict
 *       stands only if the record's own time would give the same. What is used only falls with
 *       time, so a denial does if it outlasts that moment; and an admission does, but for the
 *       records that the algorithm's may_be_newer picks out.
 *
 * All that (A) and (B) compare is in the slot, so they ask no more of the memory order than that
 * the loads stay in order. timeline.h says why the time is read after the slot.
 */
#pragma once

#include "engine/evaluate.h"
#include "engine/settle.h"

/* In calls of cpu_relax: from about a third of a microsecond. */
#define BACK_OFF_FIRST     UINT64_C(16)
#define BACK_OFF_DOUBLINGS 2

#define AGAIN      ((struct check_result){.flags = RESULT_RETRY})
#define UNFINISHED ((struct check_result){.flags = RESULT_UNFINISHED})

/* A lagging given time must not take for expired what was charged by the clock since. */
static ALWAYS_INLINE uint64_t time_to_judge(const struct algorithm *algorithm,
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

static ALWAYS_INLINE bool glance(const struct algorithm *algorithm, const struct view *view,
                                 struct record record, uint64_t *now)
{
    return policy_clock_unfenced(&view->policy_clock, now) &&
           !(algorithm->may_be_newer && algorithm->may_be_newer(&view->params, record, *now));
}

static inline enum timing timing_of_retry(enum timing timing)
{
    return timing == BY_UNFENCED_CLOCK ? BY_CLOCK : timing;
}

static ALWAYS_INLINE bool commit(const struct algorithm *algorithm, const struct view *view,
                                 struct slot_ref place, struct pair stored, uint64_t now)
{
    policy_clock_raise_bound(&view->policy_clock, now);
    if (unlikely(!cas128(place.slot, place.seen, stored))) /* (A) */
        return false;
    if (algorithm->settle)
        algorithm->settle(&view->params, place.slot, stored, table_cells(&view->table, place.slot),
                          now);
    return true;
}

static ALWAYS_INLINE struct check_result
decide_existing(const struct algorithm *algorithm, const struct view *view, struct slot_ref place,
                struct operation *question, ratemap_decision *out)
{
    if (unlikely(!was_settled(algorithm, view, place)))
        return AGAIN;

    struct record record = view_record(view, place);
    uint64_t now;
    bool is_early = question->timing == BY_UNFENCED_CLOCK && glance(algorithm, view, record, &now);
    if (unlikely(!is_early))
        now = time_to_judge(algorithm, view, record, question->timing);

    struct verdict verdict = judge(algorithm, view, record, now, question);
    if (is_early && unlikely(verdict.flags & RESULT_DENIED) &&
        algorithm->step(&view->params, record, now + UNFENCED_EARLY_MAX_NS, question->terms.cost)
            .admitted) /* (C) */
        return AGAIN;

    /* Cells are believed only if they were read before the swap. Without any, the decision is
     * worked out after it, where the swap does not have to wait for that. */
    if (out && algorithm->settle)
        explain(algorithm, view, record, now, question, verdict, out);
    if (verdict.writes) {
        struct pair stored = {place.seen.tag, verdict.state};
        if (unlikely(!commit(algorithm, view, place, stored, now)))
            return (struct check_result){.flags = RESULT_RETRY | RESULT_CAS_FAILED};
    } else if (unlikely(!pair_is_unchanged(place.slot, place.seen))) { /* (B) */
        return AGAIN;
    }
    if (out && !algorithm->settle)
        explain(algorithm, view, record, now, question, verdict, out);

    if (verdict.cost_left == 0)
        return (struct check_result){.flags = verdict.flags, .now = now};
    question->terms.cost = verdict.cost_left;
    return UNFINISHED;
}

/* Lets the winner of a race keep the cache line for a run of checks, where trying again at once
 * would send it to and fro for each. The pause ends whatever others do. */
static inline void back_off(unsigned failures)
{
    for (uint64_t i = BACK_OFF_FIRST << min_u64(failures, BACK_OFF_DOUBLINGS); i > 0; i--)
        cpu_relax();
}
