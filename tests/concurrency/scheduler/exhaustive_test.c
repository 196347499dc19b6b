/* Tests that the reduction in exhaustive.c misses no outcome, by comparing it with every
 * interleaving of small random programs. */
#include <stdio.h>

#include "concurrency/scheduler/exhaustive.h"
#include "support/standalone.h"

#define CALLERS  3
#define LENGTH   3
#define WORDS    3
#define OUTCOMES (1 << 16)

static uint64_t program;
static shared_word words[WORDS];
static uint64_t observed[CALLERS];
static uint64_t returned;

static uint64_t try_cas(uint64_t at, uint64_t count, uint64_t *seed)
{
    uint64_t expected[2] = {0}, desired[2] = {0};

    for (uint64_t i = 0; i < count; i++) {
        expected[i] = random_below(seed, 2);
        desired[i] = random_below(seed, 2);
    }
    if (count == 2 && expected[0] == desired[0])
        scheduler_await_half(at * sizeof *words);
    else
        scheduler_await(WRITES, at * sizeof *words, count * sizeof *words);
    if (words[at] != expected[0] || (count == 2 && words[at + 1] != expected[1]))
        return false;
    for (uint64_t i = 0; i < count; i++)
        words[at + i] = desired[i];
    return true;
}

/* Returns the value that the caller observes. */
static uint64_t take_step(int caller, uint64_t seed)
{
    uint64_t at = random_below(&seed, WORDS - 1), kind = random_below(&seed, 8);

    if (kind < 3)
        return try_cas(at, kind == 0 ? 1 : 2, &seed);
    at = random_below(&seed, WORDS);
    if (kind < 6) {
        scheduler_await(kind == 3 ? WRITES : READS, at * sizeof *words, sizeof *words);
        if (kind == 3)
            words[at] = 1;
        return words[at];
    }
    scheduler_await(kind == 6 ? CALLS : RETURNS, CLOCK_AT, 1);
    if (kind == 6)
        return returned;
    returned += UINT64_C(1) << 4 * caller;
    return 0;
}

/* Each step depends on all that its caller has seen. */
static void act(int caller)
{
    for (int i = 0; i < LENGTH; i++)
        observed[caller] =
            fibonacci_hash(observed[caller] + 1 + take_step(caller, observed[caller]));
}

static struct schedule schedule = {.callers = CALLERS,
                                   .dies_at = {NEVER_KILLED, NEVER_KILLED, NEVER_KILLED}};

static void run_schedule(chooser *choose, bool found[OUTCOMES])
{
    uint64_t outcome = returned = 0;

    for (int i = 0; i < CALLERS; i++)
        observed[i] = fibonacci_hash(program * CALLERS + (uint64_t)i);
    for (int i = 0; i < WORDS; i++)
        words[i] = 0;
    scheduler_run(&schedule, choose, act);

    for (int i = 0; i < CALLERS + WORDS; i++)
        outcome = fibonacci_hash(outcome + (i < CALLERS ? observed[i] : words[i - CALLERS]));
    found[multiply_high(outcome, OUTCOMES)] |= schedule.ending == ALL_DONE;
}

/* For each position, the callers that are yet to be tried there. */
static unsigned untried[CALLERS * LENGTH];
static int fixed;

static int choose_in_turn(const struct schedule *so_far)
{
    if (so_far->length >= fixed)
        untried[so_far->length] = so_far->running;
    return first_caller(untried[so_far->length]);
}

static bool advance_in_turn(void)
{
    for (fixed = schedule.length; fixed > 0; fixed--) {
        untried[fixed - 1] &= untried[fixed - 1] - 1;
        if (untried[fixed - 1])
            return true;
    }
    return false;
}

int main(int argc, char **argv)
{
    long programs = count_argument(argc, argv, 1000);
    long interleavings = 0, explored = 0;

    for (program = 0; program < (uint64_t)programs; program++) {
        bool all[OUTCOMES] = {false}, reduced[OUTCOMES] = {false};
        chooser *choose = exhaustive_start();

        schedule.dies_at[0] = (int)(program % 3) - 1;
        do {
            run_schedule(choose_in_turn, all);
            interleavings++;
        } while (advance_in_turn());
        do {
            run_schedule(choose, reduced);
            explored++;
        } while (exhaustive_advance(&schedule));
        if (memcmp(all, reduced, sizeof all) != 0)
            errx(EXIT_FAILURE, "program %d: an outcome was missed", (int)program);
    }
    printf("%ld schedules gave every outcome of %ld\n", explored, interleavings);
    REQUIRE(explored > programs && explored < interleavings);
    return EXIT_SUCCESS;
}
