/* The region's clock: the CPU's counter while that agrees with the kernel's clock, or else that.
 *
 *   (A) Time never goes back, from any process to any other. All read it by the one calibration in
 *       the header, and each calibration starts at or after the end of the one that it replaces.
 *   (B) A calibration is replaced by one swap, by whoever finds it outdated. Nobody waits for that
 *       caller, and one that was stopped fails its swap or leaves a line that has already run out.
 *   (C) The kernel's time is used only if the calibration was the same before and after it was
 * read. The first line after a trial is drawn later than that, so (A) holds there too.
 *
 * Each needs only that a caller's loads and its reading of a clock stay in order. Acquire loads
 * give that, with the fence that the kernel's clock and cpu_cycles both have.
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

/* Never steps, agrees across processes, counts time spent suspended, and is read after the loads
 * that precede it. */
uint64_t clock_now(const struct region_clock *clock);

/* The same for half the price, but it may be early; and false when clock_now must be asked. */
#ifdef RATEMAP_SCHEDULED
#define UNFENCED_EARLY_MAX_NS (6 * NS_PER_SECOND)

bool clock_now_unfenced(const struct region_clock *clock, uint64_t *now);
#else
/* A thousand times what the CPU waits for a load from memory. */
#define UNFENCED_EARLY_MAX_NS (100 * NS_PER_US)
static_assert(UNFENCED_EARLY_MAX_NS < PERIOD_MIN_NS, "a glance could be two windows early");

static ALWAYS_INLINE bool clock_now_unfenced(const struct region_clock *clock, uint64_t *now)
{
    const struct shared_pair *calibration = &clock->shared->calibration;
    struct pair line = pair_load(calibration);
    if (!CPU_COUNTS_CYCLES || unlikely(!calibration_is_counting(line)))
        return false;

    uint64_t cycles = cpu_cycles_unfenced();
    *now = segment_time(line, cycles) + clock->offset;
    return likely(segment_holds(line, cycles)) &&
           likely(shared_load(&calibration->tag) == line.tag);
}
#endif

/* No time that has been told so far is later. Unlike clock_now, it writes nothing. */
uint64_t clock_ceiling(const struct region_clock *clock);

bool clock_is_counting(const struct region_clock *clock);

/* Each does nothing if it has been done. */
void clock_allow_cycles(const struct region_clock *clock);
void clock_forbid_cycles(const struct region_clock *clock);
