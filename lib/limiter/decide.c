/* The loop that reads a slot, asks the algorithm, and swaps.
 *
 *   (A) A change takes effect at one swap, which succeeds only if the slot still holds the key and
 *       the state that were judged. Dying before it changes nothing; dying after it leaves one
 *       request charged.
 *   (B) A decision that changes nothing writes nothing. It stands only if the slot was the same
 *       before and after the time was read.
 *   (C) A caller goes round again only because another's swap has succeeded.
 *
 * All that (A) and (B) compare is in the slot, so they ask no more of the memory order than that
 * the loads stay in order. timeline.h says why the time is read after the slot, and carry.c what a
 * change of policies adds.
 */
#include "limiter/decide.h"

#include "algorithm/registry.h"
#include "limiter/carry.h"
#include "limiter/judge.h"
#include "limiter/newcomer.h"
#include "limiter/settle.h"

#define AGAIN      ((struct outcome){.flags = OUTCOME_AGAIN})
#define UNFINISHED ((struct outcome){.flags = OUTCOME_UNFINISHED})

/* A lagging given time must not take for expired what was charged by the clock since. */
static ALWAYS_INLINE uint64_t time_to_judge(const struct algorithm *algorithm,
                                            const struct view *view, struct record record,
                                            enum timing timing)
{
    if (likely(timing == BY_CLOCK))
        return timeline_by_clock(&view->timeline);

    uint64_t given = timeline_given(&view->timeline);
    if (timing == AS_GIVEN && algorithm->is_live(&view->params, record, given))
        return given;

    uint64_t latest = timeline_latest(&view->timeline);
    return timing == AS_LATEST || algorithm->is_live(&view->params, record, latest) ? latest
                                                                                    : given;
}

static ALWAYS_INLINE bool commit(const struct algorithm *algorithm, const struct view *view,
                                 struct place place, uint64_t state, uint64_t now)
{
    struct pair stored = place_holding(place, state);

    timeline_cover(&view->timeline, now);
    if (unlikely(!pair_swap(place.slot, place.seen, stored))) /* (A) */
        return false;
    if (algorithm->settle)
        algorithm->settle(&view->params, place.slot, stored, table_cells(&view->table, place.slot),
                          now);
    return true;
}

static ALWAYS_INLINE struct outcome decide_held(const struct algorithm *algorithm,
                                                const struct view *view, struct place place,
                                                struct question *question, ratemap_decision *out)
{
    if (unlikely(!was_settled(algorithm, view, place)))
        return AGAIN;

    struct record record = view_record(view, place);
    uint64_t now = time_to_judge(algorithm, view, record, question->timing);
    struct verdict verdict = judge(algorithm, view, record, now, question, out);

    if (unlikely(verdict.writes ? !commit(algorithm, view, place, verdict.state, now)
                                : !pair_is_unchanged(place.slot, place.seen))) /* (B) */
        return AGAIN;
    if (verdict.cost_left == 0)
        return (struct outcome){.flags = verdict.flags, .now = now};
    question->terms.cost = verdict.cost_left;
    return UNFINISHED;
}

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
    struct verdict verdict = judge(algorithm, view, record, now, question, out);

    if (claim && !commit(algorithm, view, *claim, verdict.state, now))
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

struct outcome decide(const struct view *view, struct question *question, ratemap_decision *out)
{
    struct newcomer newcomer = {
        .fingerprint = question->fingerprint,
        .timing = question->timing,
        .weight = view->policy.when_full == WHEN_FULL_EVICT ? UINT64_MAX : 0,
    };
    struct outcome outcome;

    if (view->previous && !carry_key(view, question->fingerprint))
        return UNFINISHED;
    do { /* (C) */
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

static NEVER_INLINE struct outcome check_new_key(const struct view *view, uint64_t fingerprint,
                                                 uint64_t cost, enum timing timing,
                                                 ratemap_decision *out)
{
    return decide(view, &(struct question){ACTION_CHECK, timing, fingerprint, {.cost = cost}}, out);
}

/* The compiler makes a copy of this for each algorithm, with no indirect call left in it. */
static ALWAYS_INLINE struct outcome check_known_key(const struct algorithm *algorithm,
                                                    const struct view *view, uint64_t fingerprint,
                                                    uint64_t cost, enum timing timing,
                                                    ratemap_decision *out)
{
    struct question question = {ACTION_CHECK, timing, fingerprint, {.cost = cost}};
    struct outcome outcome;

    do { /* (C) */
        struct place place = table_find(&view->table, fingerprint);
        if (unlikely(!place.slot))
            return check_new_key(view, fingerprint, cost, timing, out);
        outcome = decide_held(algorithm, view, place, &question, out);
    } while (unlikely(outcome.flags & OUTCOME_AGAIN));
    return outcome;
}

#define DEFINE_CHECK(name)                                                                         \
    static FLATTEN struct outcome check_##name(const struct view *view, uint64_t fingerprint,      \
                                               uint64_t cost, enum timing timing,                  \
                                               ratemap_decision *out)                              \
    {                                                                                              \
        return check_known_key(&(name), view, fingerprint, cost, timing, out);                     \
    }
FOR_EACH_ALGORITHM(DEFINE_CHECK)

#define CHECK_ADDRESS(name) check_##name,

checker *decide_check_for(uint32_t algorithm)
{
    static checker *const checks[] = {FOR_EACH_ALGORITHM(CHECK_ADDRESS)};
    return checks[algorithm];
}
