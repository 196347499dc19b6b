/* The region's clock. It reads the CPU's cycle counter while that agrees with the kernel's clock,
 * and the kernel's clock otherwise.
 *
 *   (A) Time never goes backwards, even across processes. All of them use the one calibration in
 *       the header, and each calibration starts at or after the end of the one it replaces.
 *   (B) Whoever finds the calibration outdated replaces it with one CAS, so nobody waits. A caller
 *       that was paused either fails its CAS or installs a segment that has already ended.
 *   (C) A kernel time is used only if the calibration was the same before and after it was read.
 *       The first usable segment is sampled after that, so (A) also holds across a mode switch.
 *
 * All three need only that a caller's loads and its clock read stay in program order. Acquire loads
 * ensure that, together with the fence in the kernel's clock and in cpu_cycles.
 */
#pragma once

#include "base/cpu.h"
#include "base/host_clock.h"
#include "region/clock_calibration.h"
#include "region/format.h"

struct region_clock {
    struct shared_clock *shared;
    uint64_t offset;
};

/* Monotonic, the same in all processes, and includes time spent suspended. The read is ordered
 * after the caller's earlier loads. */
uint64_t clock_now(const struct region_clock *clock);

/* Costs about half as much as clock_now, but the CPU may read the counter before earlier loads, so
 * the time may be slightly early. Returns false if the caller must use clock_now instead. */
#ifdef RATEMAP_SCHEDULED
#define UNFENCED_EARLY_MAX_NS (6 * NS_PER_SECOND)

bool clock_now_unfenced(const struct region_clock *clock, uint64_t *now);
#else
/* About a thousand times the latency of a load from memory. */
#define UNFENCED_EARLY_MAX_NS (100 * NS_PER_US)
static_assert(UNFENCED_EARLY_MAX_NS < PERIOD_MIN_NS, "an unfenced read could be two windows early");

static ALWAYS_INLINE bool clock_now_unfenced(const struct region_clock *clock, uint64_t *now)
{
    const struct shared_pair *calibration = &clock->shared->calibration;
    struct pair segment = pair_load(calibration);
    if (!CPU_COUNTS_CYCLES || unlikely(!calibration_is_counting(segment)))
        return false;

    uint64_t cycles = cpu_cycles_unfenced();
    *now = segment_time(segment, cycles) + clock->offset;
    return likely(segment_contains(segment, cycles)) &&
           likely(shared_load(&calibration->tag) == segment.tag);
}
#endif

/* An upper bound on every time returned so far. Unlike clock_now, it writes nothing. */
uint64_t clock_ceiling(const struct region_clock *clock);

bool clock_is_counting(const struct region_clock *clock);

/* These switch the use of the cycle counter on and off. Both are idempotent. */
void clock_allow_cycles(const struct region_clock *clock);
void clock_forbid_cycles(const struct region_clock *clock);
