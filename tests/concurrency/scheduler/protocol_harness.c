#include "concurrency/scheduler/protocol_harness.h"

#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "concurrency/scheduler/random_schedule.h"
#include "support/random.h"

struct harness harness;

uint64_t harness_below(uint64_t bound)
{
    return random_below(&harness.seed, bound);
}

void harness_fail(const char *format, ...)
{
    char what[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    errx(EXIT_FAILURE, "seed %" PRIu64 ": %s", harness.number, what);
}

static struct schedule schedule;

bool harness_was_killed(int caller)
{
    return has_caller(schedule.killed, caller);
}

bool harness_run(int callers, void (*act)(int caller))
{
    schedule.callers = callers;
    scheduler_run(&schedule, random_chooser(harness.number, schedule.dies_at), act);
    if (schedule.ending != ALL_DONE)
        harness_fail("a call did not end");
    return schedule.killed != 0;
}

uint64_t harness_run_seeds(int argc, char **argv, void (*play)(void))
{
    uint64_t count = argc == 2 || argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    uint64_t first = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;

    if (count == 0)
        errx(2, "usage: %s COUNT [FIRST-SEED]", argv[0]);
    for (uint64_t number = first; number < first + count; number++) {
        harness = (struct harness){number, fibonacci_hash(number) >> 1, HARNESS_EPOCH_NS};
        play();
    }
    printf("%" PRIu64 " schedules passed\n", count);
    return count;
}
