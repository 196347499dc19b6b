#include "concurrency/scheduler/random_schedule.h"

#include "concurrency/scheduler/random_choice.h"

static struct {
    uint64_t seed;
    int stall_odds; /* one in this many writes stalls its caller */
    int wakes_at[CALLERS_MAX];
} rng;

static int choose(const struct schedule *schedule)
{
    const struct access_step *last =
        schedule->length > 0 ? &schedule->steps[schedule->length - 1] : NULL;
    int first = first_caller(schedule->running);

    if (last && has_caller(schedule->running, last->caller)) {
        bool is_plain = last->access == READS && last->touched.from != CLOCK_AT &&
                        schedule->next[last->caller].access == READS;
        if (one_in(&rng.seed, is_plain ? 16 * rng.stall_odds : rng.stall_odds))
            rng.wakes_at[last->caller] =
                schedule->length + below(&rng.seed, 2 << below(&rng.seed, 12));
    }
    for (int caller = first + 1; caller < schedule->callers; caller++) {
        if (has_caller(schedule->running, caller) && rng.wakes_at[caller] < rng.wakes_at[first])
            first = caller;
    }
    return first;
}

chooser *random_chooser(uint64_t seed, int dies_at[CALLERS_MAX])
{
    rng.seed = fibonacci_hash(~seed);
    rng.stall_odds = 1 << below(&rng.seed, 4);

    bool kills = one_in(&rng.seed, 3);
    for (int caller = 0; caller < CALLERS_MAX; caller++) {
        rng.wakes_at[caller] = below(&rng.seed, 2 << below(&rng.seed, 9));
        dies_at[caller] = kills && one_in(&rng.seed, 2) ? below(&rng.seed, 4 << below(&rng.seed, 4))
                                                        : NEVER_KILLED;
    }
    return choose;
}
