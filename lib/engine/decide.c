/* The loop that puts a question to a key's slot, or finds the key one. A caller goes round again
 * only because another's swap has succeeded, or once for a better time. carry.c says what a change
 * of policies adds.
 */
#include "engine/decide.h"

#include "algorithm/registry.h"
#include "engine/migrate.h"
#include "engine/attempt.h"
#include "engine/slot_alloc.h"
#include "table/fast_lookup.h"

/* Judges a key that has nothing charged, and stores the result if it has a claim. */
static struct outcome decide_blank(const struct view *view, const struct place *claim,
                                   const struct question *question, ratemap_decision *out)
{
    const struct algorithm *algorithm = view->algorithm;
    uint64_t now = timeline_read(&view->timeline, question->timing);
    struct record record = {
        algorithm->blank(&view->params, now, claim ? claim->seen.state : 0),
        table_cells(&view->table, claim ? claim->slot : view->table.slots),
    };
    struct verdict verdict = judge(algorithm, view, record, now, question);

    if (out)
        explain(algorithm, view, record, now, question, verdict, out);
    if (claim && !commit(algorithm, view, *claim, place_holding(*claim, verdict.state), now))
        return AGAIN;
    return (struct outcome){.flags = verdict.flags, .now = now};
}

static struct outcome decide_full(const struct view *view, const struct newcomer *newcomer,
                                  ratemap_decision *out)
{
    bool allowed = view->policy.when_full == WHEN_FULL_ALLOW;

    if (out) {
        report_start(view, allowed, RATEMAP_REASON_TABLE_FULL, out);
        if (allowed)
            out->remaining = out->limit;
        else
            out->retry_after_ns = out->more_after_ns = report_wait(newcomer->room_after_ns);
    }
    return (struct outcome){.flags = OUTCOME_TABLE_FULL | (allowed ? 0U : OUTCOME_DENIED),
                            .now = timeline_read(&view->timeline, newcomer->timing)};
}

static bool needs_slot(const struct view *view, const struct question *question)
{
    uint64_t cost = question->terms.cost;

    if (question->action == ACTION_CHECK || question->action == ACTION_PEEK)
        return cost > 0 && cost <= view->params.capacity;
    return question->action == ACTION_CHARGE && cost > 0;
}

static struct outcome decide_absent(const struct view *view, struct newcomer *newcomer,
                                    const struct question *question, ratemap_decision *out)
{
    bool claims = question->action != ACTION_PEEK;

    if (!needs_slot(view, question))
        return view_is_current(view) ? decide_blank(view, NULL, question, out) : UNFINISHED;

    switch (claims ? newcomer_claim(newcomer, view) : newcomer_look(newcomer, view)) {
    case WELCOME_ROOM:
        return decide_blank(view, claims ? &newcomer->place : NULL, question, out);
    case WELCOME_FULL:
        return decide_full(view, newcomer, out);
    case WELCOME_STALE:
        return UNFINISHED;
    default:
        return AGAIN;
    }
}

static struct outcome forget(const struct view *view, struct place place)
{
    bool is_gone = was_settled(view->algorithm, view, place) && place_vacate(place);
    return is_gone ? (struct outcome){0} : AGAIN;
}

static NEVER_INLINE struct outcome decide_any(const struct view *view, struct question *question,
                                              ratemap_decision *out)
{
    struct newcomer newcomer = {
        .fingerprint = question->fingerprint,
        .timing = question->timing,
        .weight = view->policy.when_full == WHEN_FULL_EVICT ? UINT64_MAX : 0,
    };
    struct outcome outcome;

    if (view->previous && !carry_key(view, question->fingerprint))
        return UNFINISHED;
    do {
        struct place place = table_find(&view->table, question->fingerprint);
        if (!place.slot)
            outcome = decide_absent(view, &newcomer, question, out);
        else if (question->action == ACTION_RESET)
            outcome = forget(view, place);
        else
            outcome = decide_held(view->algorithm, view, place, question, out);
    } while (outcome.flags & OUTCOME_AGAIN);
    return outcome;
}

/* The compiler makes a copy of this for each algorithm, with no indirect call left in it. */
static ALWAYS_INLINE struct outcome decide_known(const struct algorithm *algorithm,
                                                 const struct view *view, struct question *question,
                                                 ratemap_decision *out)
{
    for (unsigned failures = 0; likely(!view->previous); failures++) {
        struct place place;
        if (unlikely(!table_find_likely(&view->table, question->fingerprint, &place) ||
                     question->action == ACTION_RESET))
            break;

        struct outcome outcome = decide_held(algorithm, view, place, question, out);
        if (likely(!(outcome.flags & OUTCOME_AGAIN)))
            return outcome;
        question->timing = timing_of_retry(question->timing);
        if (outcome.flags & OUTCOME_RACED)
            back_off(failures);
    }
    question->timing = timing_of_retry(question->timing);
    return decide_any(view, question, out);
}

#define DEFINE_DECIDER(name, number)                                                               \
    static FLATTEN struct outcome decide_##name(const struct view *view,                           \
                                                struct question *question, ratemap_decision *out)  \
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
