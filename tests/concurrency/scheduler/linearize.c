#include "concurrency/scheduler/linearize.h"

#include "base/hash.h"
#include "concurrency/scheduler/model_step.h"

struct progress {
    uint64_t done;
    uint64_t passed; /* those that something done follows: too late for them now */
    int instant;     /* of the latest change */
    int evictions_left;

    /* Changes that have their answer but are yet to take effect, and those of them that may. */
    uint64_t stalled;
    uint64_t revived;
};

static bool has_event(uint64_t set, int index)
{
    return set >> index & 1;
}

static uint64_t still_required(const struct events *events, uint64_t done)
{
    uint64_t required = 0;

    for (int i = 0; i < events->count; i++) {
        enum certainty certainty = events->list[i].certainty;
        if (certainty == ANSWERED || (certainty == UNDO && has_event(done, i - 1)))
            required |= UINT64_C(1) << i;
    }
    return required & ~done;
}

static bool may_be_next(const struct events *events, struct progress progress, uint64_t required,
                        int index)
{
    const struct event *event = &events->list[index];
    bool undoes = event->certainty == UNDO || event->certainty == POSSIBLE_UNDO;

    return !has_event(progress.done | progress.passed | (progress.stalled & ~progress.revived),
                      index) &&
           !(event->follows & required) && (!undoes || has_event(progress.done, index - 1));
}

static bool is_blank(const struct model *model, int64_t now)
{
    return model_peek(model, now, 0).reset_after_ns == 0;
}

/* NOLINTBEGIN(misc-no-recursion): a search, one level deep for each event */
static bool solve(const struct puzzle *puzzle, const struct model *model, struct progress progress);

static bool solve_after_change(const struct puzzle *puzzle, const struct event *event,
                               const struct model *before, struct model *after,
                               struct progress progress)
{
    while (!solve(puzzle, after, progress)) {
        if (!reference_awaits_stamp(event, before, after) ||
            progress.instant++ == event->last_instant)
            return false;
        after->charges[after->charge_count - 1].at = puzzle->instants[progress.instant];
    }
    return true;
}

static bool solve_at(const struct puzzle *puzzle, int index, int instant,
                     const struct model *before, struct progress progress)
{
    const struct event *event = &puzzle->events.list[index];
    uint64_t bit = UINT64_C(1) << index;
    int64_t now = puzzle->instants[instant];
    struct progress stalled = progress;
    struct model after;

    progress.done |= bit;
    if (event->verb == REFUND)
        progress.revived = progress.stalled;
    if (event->answer.reason == RATEMAP_REASON_TABLE_FULL) /* so the key had no slot */
        return is_blank(before, now) && solve(puzzle, before, progress);

    model_copy(&after, before);
    struct answer answer = reference_run(puzzle, event, &after, now);
    if (progress.stalled & bit ? answer.status != RATEMAP_OK
                               : !reference_explains(puzzle, event, &answer))
        return false;
    if (answer.status != RATEMAP_OK || event->verb == PEEK ||
        (event->verb == REFUND && is_blank(before, now)))
        return solve(puzzle, before, progress);

    if (event->verb != RESET) /* which reads no time */
        progress.instant = instant;
    if (solve_after_change(puzzle, event, before, &after, progress))
        return true;

    stalled.stalled |= bit;
    return event->may_meet_refund && !(progress.stalled & bit) && solve(puzzle, before, stalled);
}

static bool solve_from(const struct puzzle *puzzle, int index, const struct model *model,
                       struct progress progress)
{
    const struct event *event = &puzzle->events.list[index];
    int first = event->first_instant > progress.instant ? event->first_instant : progress.instant;

    progress.passed |= event->follows;
    if (puzzle->events.has_late_undo && event->answer.status == RATEMAP_DENIED) {
        progress.done |= UINT64_C(1) << index;
        return solve(puzzle, model, progress);
    }
    for (int instant = first; instant <= event->last_instant; instant++) {
        if (solve_at(puzzle, index, instant, model, progress))
            return true;
    }
    return false;
}

static bool solve_after_eviction(const struct puzzle *puzzle, const struct model *before,
                                 struct progress progress)
{
    struct model model;

    if (progress.evictions_left-- == 0 || (before->backlog == 0 && before->charge_count == 0))
        return false;
    model_copy(&model, before);
    model_forget(&model);
    return solve(puzzle, &model, progress);
}

static bool solve(const struct puzzle *puzzle, const struct model *model, struct progress progress)
{
    uint64_t required = still_required(&puzzle->events, progress.done);

    for (int i = 0; required && i < puzzle->events.count; i++) {
        if (may_be_next(&puzzle->events, progress, required, i) &&
            solve_from(puzzle, i, model, progress))
            return true;
    }
    return !required || solve_after_eviction(puzzle, model, progress);
}
/* NOLINTEND(misc-no-recursion) */

static int fewest_evictions(const struct puzzle *puzzle, int most)
{
    static struct model model;

    model.limit = reference_limit(&puzzle->scenario->versions[0]);
    for (int evictions = 0; evictions <= most; evictions++) {
        if (solve(puzzle, &model, (struct progress){.evictions_left = evictions}))
            return evictions;
    }
    return NO_ORDER;
}

static uint64_t digest_of(const struct puzzle *puzzle, int instant_count, int evictions_max)
{
    const struct events *events = &puzzle->events;
    const uint64_t parts[] = {
        hash_checksum(events->list, (size_t)events->count * sizeof *events->list),
        hash_checksum(puzzle->instants, (size_t)instant_count * sizeof *puzzle->instants),
        hash_checksum(puzzle->scenario->versions, sizeof puzzle->scenario->versions),
        (uint64_t)evictions_max,
    };
    return hash_checksum(parts, sizeof parts);
}

/* Many schedules give the same history, so results are remembered. */
int linearize_key(const struct scenario *scenario, const struct history *history, int key,
                  int evictions_max)
{
    static struct {
        uint64_t digest;
        int result;
    } known[1 << 12];
    static struct puzzle puzzle;

    puzzle.scenario = scenario;
    puzzle.instants = history->instants;
    events_for_key(scenario, history, key, &puzzle.events);

    uint64_t digest = digest_of(&puzzle, history->instant_count, evictions_max);
    size_t index = digest % COUNT_OF(known);
    if (known[index].digest != digest) {
        known[index].digest = digest;
        known[index].result = fewest_evictions(&puzzle, evictions_max);
    }
    return known[index].result;
}
