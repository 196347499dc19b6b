#include "concurrency/scheduler/random_schedule.h"

#include "concurrency/scheduler/random_choice.h"

static struct {
    uint64_t seed;
    int calm; /* one in this many writes parks its caller */
    int wakes_at[CALLERS_MAX];
} dice;

static int choose(const struct schedule *schedule)
{
    const struct move *last = schedule->length > 0 ? &schedule->steps[schedule->length - 1] : NULL;
    int first = first_caller(schedule->running);

    if (last && has_caller(schedule->running, last->caller)) {
        bool is_plain = last->access == READS && last->touched.from != CLOCK_AT &&
                        schedule->next[last->caller].access == READS;
        if (one_in(&dice.seed, is_plain ? 16 * dice.calm : dice.calm))
            dice.wakes_at[last->caller] =
                schedule->length + below(&dice.seed, 2 << below(&dice.seed, 12));
    }
    for (int caller = first + 1; caller < schedule->callers; caller++) {
        if (has_caller(schedule->running, caller) && dice.wakes_at[caller] < dice.wakes_at[first])
            first = caller;
    }
    return first;
}

chooser *random_chooser(uint64_t seed, int dies_at[CALLERS_MAX])
{
    dice.seed = fibonacci_hash(~seed);
    dice.calm = 1 << below(&dice.seed, 4);

    bool kills = one_in(&dice.seed, 3);
    for (int caller = 0; caller < CALLERS_MAX; caller++) {
        dice.wakes_at[caller] = below(&dice.seed, 2 << below(&dice.seed, 9));
        dies_at[caller] = kills && one_in(&dice.seed, 2)
                              ? below(&dice.seed, 4 << below(&dice.seed, 4))
                              : IMMORTAL;
    }
    return choose;
}
