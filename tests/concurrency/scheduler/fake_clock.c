/* Replaces region/clock.c for the protocols that only read the time. */
#include "concurrency/scheduler/protocol_harness.h"
#include "region/clock.h"

uint64_t clock_now(const struct region_clock *clock)
{
    (void)clock;
    scheduler_await(READS, CLOCK_AT, 1);
    return harness.now;
}
