/* Runs random schedules of one protocol, which checks its own invariants. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "concurrency/scheduler/scheduler.h"

#define HARNESS_EPOCH_NS (1800000000 * NS_PER_SECOND)

extern struct harness {
    uint64_t number; /* of the schedule */
    uint64_t seed;
    uint64_t now; /* the time that fake_clock.c returns */
} harness;

uint64_t harness_below(uint64_t bound);
PRINTF_LIKE(1, 2) _Noreturn void harness_fail(const char *format, ...);

/* Returns whether any caller was killed. */
bool harness_run(int callers, void (*act)(int caller));

/* During a run, or after it. */
bool harness_was_killed(int caller);

/* The arguments are COUNT [FIRST-SEED]. Returns the count. */
uint64_t harness_run_seeds(int argc, char **argv, void (*play)(void));
