/* The loop that puts a question to a key's slot, or finds the key one. A caller goes round again
 * only because another's swap has succeeded, or once for a better time. carry.c says what a change
 * of policies adds.
 */
#include "engine/decide.h"

#include "algorithm/registry.h"
#include "engine/attempt.h"
#include "engine/migrate.h"
#include "engine/slot_alloc.h"
#include "table/fast_lookup.h"

/* Judges a key that has nothing charged, and stores the result if it has a claim. */
static struct check_result decide_blank(const struct view *view, const struct slot_ref *claim,
                                        const struct operation *question, ratemap_decision *out)
{
    const struct algorithm *algorithm = view->algorithm;
    uint64_t now = policy_clock_read(&view->policy_clock, question->timing);
    struct record record = {
        algorithm->initial_state(&view->params, now, claim ? claim->seen.state : 0),
        table_cells(&view->table, claim ? claim->slot : view->table.slots),
    };
    struct verdict verdict = judge(algorithm, view, record, now, question);

    if (out)
        explain(algorithm, view, record, now, question, verdict, out);
    if (claim && !commit(algorithm, view, *claim, slot_with_state(*claim, verdict.state), now))
        return AGAIN;
    return (struct check_result){.flags = verdict.flags, .now = now};
}

static struct check_result decide_full(const struct view *view, const struct slot_alloc *alloc,
                                       ratemap_decision *out)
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

static bool needs_slot(const struct view *view, const struct operation *question)
{
    uint64_t cost = question->terms.cost;

    if (question->action == ACTION_CHECK || question->action == ACTION_PEEK)
        return cost > 0 && cost <= view->params.capacity;
    return question->action == ACTION_CHARGE && cost > 0;
}

static struct check_result decide_absent(const struct view *view, struct slot_alloc *alloc,
                                         const struct operation *question, ratemap_decision *out)
{
    bool claims = question->action != ACTION_PEEK;

    if (!needs_slot(view, question))
        return view_is_current(view) ? decide_blank(view, NULL, question, out) : UNFINISHED;

    switch (claims ? slot_alloc_claim(alloc, view) : slot_alloc_choose(alloc, view)) {
    case ALLOC_OK:
        return decide_blank(view, claims ? &alloc->place : NULL, question, out);
    case ALLOC_FULL:
        return decide_full(view, alloc, out);
    case ALLOC_STALE:
        return UNFINISHED;
    default:
        return AGAIN;
    }
}

static struct check_result forget(const struct view *view, struct slot_ref place)
{
    bool is_gone = was_settled(view->algorithm, view, place) && slot_clear(place);
    return is_gone ? (struct check_result){0} : AGAIN;
}

static NEVER_INLINE struct check_result
decide_any(const struct view *view, struct operation *question, ratemap_decision *out)
{
    struct slot_alloc alloc = {
        .fingerprint = question->fingerprint,
        .timing = question->timing,
        .weight = view->policy.when_full == WHEN_FULL_EVICT ? UINT64_MAX : 0,
    };
    struct check_result outcome;

    if (view->previous && !migrate_key(view, question->fingerprint))
        return UNFINISHED;
    do {
        struct slot_ref place = table_find(&view->table, question->fingerprint);
        if (!place.slot)
            outcome = decide_absent(view, &alloc, question, out);
        else if (question->action == ACTION_RESET)
            outcome = forget(view, place);
        else
            outcome = decide_existing(view->algorithm, view, place, question, out);
    } while (outcome.flags & RESULT_RETRY);
    return outcome;
}

/* The compiler makes a copy of this for each algorithm, with no indirect call left in it. */
static ALWAYS_INLINE struct check_result decide_known(const struct algorithm *algorithm,
                                                      const struct view *view,
                                                      struct operation *question,
                                                      ratemap_decision *out)
{
    for (unsigned failures = 0; likely(!view->previous); failures++) {
        struct slot_ref place;
        if (unlikely(!table_find_fast(&view->table, question->fingerprint, &place) ||
                     question->action == ACTION_RESET))
            break;

        struct check_result outcome = decide_existing(algorithm, view, place, question, out);
        if (likely(!(outcome.flags & RESULT_RETRY)))
            return outcome;
        question->timing = timing_of_retry(question->timing);
        if (outcome.flags & RESULT_CAS_FAILED)
            back_off(failures);
    }
    question->timing = timing_of_retry(question->timing);
    return decide_any(view, question, out);
}

#define DEFINE_DECIDER(name, number)                                                               \
    static FLATTEN struct check_result decide_##name(                                              \
        const struct view *view, struct operation *question, ratemap_decision *out)                \
    {                                                                                              \
        return decide_known(&(name), view, question, out);                                         \
    }
FOR_EACH_ALGORITHM(DEFINE_DECIDER)

#define DECIDER_ADDRESS(name, number) [number] = decide_##name,

decider *decider_for(uint32_t algorithm)
{
    static decider *const deciders[] = {FOR_EACH_ALGORITHM(DECIDER_ADDRESS)};
    return deciders[algorithm];
}
