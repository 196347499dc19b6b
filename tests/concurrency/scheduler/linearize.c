#include "concurrency/scheduler/linearize.h"

#include "base/hash.h"
#include "concurrency/scheduler/model_step.h"

struct progress {
    uint64_t done;
    uint64_t passed; /* events that precede a done one, and so can no longer happen */
    int instant;     /* the time of the latest write */
    int evictions_left;

    /* Writes that have their answer but have not taken effect, and those that now may. */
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

static bool is_unused(const struct model *model, int64_t now)
{
    return model_peek(model, now, 0).reset_after_ns == 0;
}

/* NOLINTBEGIN(misc-no-recursion): a depth-first search, with one level for each event */
static bool solve(const struct problem *problem, const struct model *model,
                  struct progress progress);

static bool solve_after_change(const struct problem *problem, const struct event *event,
                               const struct model *before, struct model *after,
                               struct progress progress)
{
    while (!solve(problem, after, progress)) {
        if (!reference_awaits_stamp(event, before, after) ||
            progress.instant++ == event->last_instant)
            return false;
        after->charges[after->charge_count - 1].at = problem->instants[progress.instant];
    }
    return true;
}

static bool solve_at(const struct problem *problem, int index, int instant,
                     const struct model *before, struct progress progress)
{
    const struct event *event = &problem->events.list[index];
    uint64_t bit = UINT64_C(1) << index;
    int64_t now = problem->instants[instant];
    struct progress stalled = progress;
    struct model after;

    progress.done |= bit;
    if (event->verb == REFUND)
        progress.revived = progress.stalled;
    if (event->answer.reason == RATEMAP_REASON_TABLE_FULL) /* so the key had no slot */
        return is_unused(before, now) && solve(problem, before, progress);

    model_copy(&after, before);
    struct answer answer = reference_run(problem, event, &after, now);
    if (progress.stalled & bit ? answer.status != RATEMAP_OK
                               : !reference_explains(problem, event, &answer))
        return false;
    if (answer.status != RATEMAP_OK || event->verb == PEEK ||
        (event->verb == REFUND && is_unused(before, now)))
        return solve(problem, before, progress);

    if (event->verb != RESET) /* a reset does not read the clock */
        progress.instant = instant;
    if (solve_after_change(problem, event, before, &after, progress))
        return true;

    stalled.stalled |= bit;
    return event->may_meet_refund && !(progress.stalled & bit) && solve(problem, before, stalled);
}

static bool solve_from(const struct problem *problem, int index, const struct model *model,
                       struct progress progress)
{
    const struct event *event = &problem->events.list[index];
    int first = event->first_instant > progress.instant ? event->first_instant : progress.instant;

    progress.passed |= event->follows;
    if (problem->events.has_late_undo && event->answer.status == RATEMAP_DENIED) {
        progress.done |= UINT64_C(1) << index;
        return solve(problem, model, progress);
    }
    for (int instant = first; instant <= event->last_instant; instant++) {
        if (solve_at(problem, index, instant, model, progress))
            return true;
    }
    return false;
}

static bool solve_after_eviction(const struct problem *problem, const struct model *before,
                                 struct progress progress)
{
    struct model model;

    if (progress.evictions_left-- == 0 || (before->backlog == 0 && before->charge_count == 0))
        return false;
    model_copy(&model, before);
    model_reset(&model);
    return solve(problem, &model, progress);
}

static bool solve(const struct problem *problem, const struct model *model,
                  struct progress progress)
{
    uint64_t required = still_required(&problem->events, progress.done);

    for (int i = 0; required && i < problem->events.count; i++) {
        if (may_be_next(&problem->events, progress, required, i) &&
            solve_from(problem, i, model, progress))
            return true;
    }
    return !required || solve_after_eviction(problem, model, progress);
}
/* NOLINTEND(misc-no-recursion) */

static int fewest_evictions(const struct problem *problem, int most)
{
    static struct model model;

    model.limit = reference_limit(&problem->scenario->versions[0]);
    for (int evictions = 0; evictions <= most; evictions++) {
        if (solve(problem, &model, (struct progress){.evictions_left = evictions}))
            return evictions;
    }
    return NO_ORDER;
}

static uint64_t digest_of(const struct problem *problem, int instant_count, int evictions_max)
{
    const struct events *events = &problem->events;
    const uint64_t parts[] = {
        hash_checksum(events->list, (size_t)events->count * sizeof *events->list),
        hash_checksum(problem->instants, (size_t)instant_count * sizeof *problem->instants),
        hash_checksum(problem->scenario->versions, sizeof problem->scenario->versions),
        (uint64_t)evictions_max,
    };
    return hash_checksum(parts, sizeof parts);
}

/* Many schedules give the same history, so results are cached. */
int linearize_key(const struct scenario *scenario, const struct history *history, int key,
                  int evictions_max)
{
    static struct {
        uint64_t digest;
        int result;
    } known[1 << 12];
    static struct problem problem;

    problem.scenario = scenario;
    problem.instants = history->instants;
    events_for_key(scenario, history, key, &problem.events);

    uint64_t digest = digest_of(&problem, history->instant_count, evictions_max);
    size_t index = digest % COUNT_OF(known);
    if (known[index].digest != digest) {
        known[index].digest = digest;
        known[index].result = fewest_evictions(&problem, evictions_max);
    }
    return known[index].result;
}
