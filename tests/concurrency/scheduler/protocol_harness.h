/* Seeded schedules for a protocol that is played with no region, in ordinary memory, on a made-up
 * clock.
 */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "concurrency/scheduler/scheduler.h"

#define BARE_EPOCH_NS (1800000000 * NS_PER_SECOND)

extern struct bare {
    uint64_t number; /* of the schedule */
    uint64_t seed;
    uint64_t now; /* what bare_clock.c gives */
} bare;

uint64_t bare_below(uint64_t bound);
PRINTF_LIKE(1, 2) _Noreturn void bare_fail(const char *format, ...);

/* Returns whether any caller was killed. */
bool bare_run(int callers, void (*act)(int caller));

/* The arguments are COUNT [FIRST-SEED]. Returns the count. */
uint64_t bare_play_seeds(int argc, char **argv, void (*play)(void));
