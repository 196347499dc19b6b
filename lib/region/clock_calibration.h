/* From the CPU's cycles to the host's time. Pure functions: clock.h says how they are shared.
 *
 * Cycles are cut into segments of a few milliseconds. A calibration is a straight line through one
 * segment and says nothing of any other, so whatever befalls the counter is noticed that soon.
 *
 *   off --allowed--> trial --long enough--> counting --next segment--> counting
 *                      ^------------ the counter has disagreed ------------'
 */
#pragma once

#include "base/atomic.h"
#include "base/clock.h"

/* These numbers are stored in regions. */
enum clock_mode {
    MODE_OFF = 0,         /* the tag has nothing else */
    MODE_CALIBRATING = 1, /* above the mode: the cycles at which it began */
    MODE_COUNTING = 2,    /* above the mode: the segment's length in nanoseconds, then its number */
};

#define MODE_BITS   2
#define LENGTH_BITS 24

/* 2^23 cycles: 3 ms at 2.8 GHz. The longest length is that of a 500 MHz counter. */
#define SEGMENT_BITS   23
#define SEGMENT_CYCLES (UINT64_C(1) << SEGMENT_BITS)
#define CYCLES_BITS    (64 - MODE_BITS - LENGTH_BITS + SEGMENT_BITS)

/* The kernel may change its own pace by a thousandth; anything near this is another matter. */
#define DISAGREEMENT_ONE_IN 256

/* A trial lasts twice as long after each that was in vain, up to nine hours. */
#define CALIBRATION_NS            (2 * NS_PER_MS)
#define CALIBRATION_DOUBLINGS_MAX 24

/* No line can lead the kernel's clock by this much, so one that does has been damaged. */
#define LEAD_MAX_NS (100 * NS_PER_MS)

/* The two clocks, read together. */
struct reading {
    uint64_t cycles;
    uint64_t ns;
    bool is_precise; /* nothing came between them */
};

/* The state is a time: where the segment starts, or else the least that the clock may say. */
static inline enum clock_mode calibration_mode(struct pair calibration)
{
    return (enum clock_mode)low_bits(calibration.tag, MODE_BITS);
}

static inline bool calibration_is_counting(struct pair calibration)
{
    return calibration.tag & MODE_COUNTING;
}

static inline uint64_t segment_length_ns(struct pair line)
{
    return low_bits(line.tag >> MODE_BITS, LENGTH_BITS);
}

static inline uint64_t segment_first_cycle(struct pair line)
{
    return line.tag >> (MODE_BITS + LENGTH_BITS) << SEGMENT_BITS;
}

static inline bool segment_holds(struct pair line, uint64_t cycles)
{
    return (line.tag ^ cycles << (64 - CYCLES_BITS)) >> (MODE_BITS + LENGTH_BITS) == 0;
}

static inline uint64_t segment_elapsed_ns(uint64_t length_ns, uint64_t cycles)
{
    return low_bits(cycles, SEGMENT_BITS) * length_ns >> SEGMENT_BITS;
}

static inline uint64_t segment_time(struct pair line, uint64_t cycles)
{
    return line.state + segment_elapsed_ns(segment_length_ns(line), cycles);
}

static inline struct pair segment_line(uint64_t cycles, uint64_t length_ns, uint64_t start_ns)
{
    uint64_t tag = (cycles >> SEGMENT_BITS << LENGTH_BITS | length_ns) << MODE_BITS | MODE_COUNTING;
    return (struct pair){tag, start_ns};
}

/* No time that a calibration has given is later than this, unless it was the kernel's own. */
static inline uint64_t calibration_floor(struct pair calibration, uint64_t kernel_ns)
{
    uint64_t floor_ns = calibration.state;

    if (calibration_is_counting(calibration))
        floor_ns += segment_length_ns(calibration);
    return floor_ns <= kernel_ns + LEAD_MAX_NS ? floor_ns : 0;
}

/* The time, where the kernel's clock is to tell it. */
static inline uint64_t calibration_fallback(struct pair calibration, uint64_t kernel_ns)
{
    return max_u64(kernel_ns, calibration_floor(calibration, kernel_ns));
}

static inline struct pair calibration_off(struct pair old, uint64_t kernel_ns)
{
    return (struct pair){MODE_OFF, calibration_floor(old, kernel_ns)};
}

static inline struct pair calibration_restart(struct pair old, struct reading now)
{
    return (struct pair){now.cycles << MODE_BITS | MODE_CALIBRATING,
                         calibration_fallback(old, now.ns)};
}

static inline bool calibration_is_complete(struct pair trial, uint64_t kernel_ns,
                                           uint64_t mismatches)
{
    return kernel_ns >= calibration_floor(trial, kernel_ns) +
                            (CALIBRATION_NS << min_u64(mismatches, CALIBRATION_DOUBLINGS_MAX));
}

/* A segment's length at the pace since then; 0 if no counter could have it. */
static inline uint64_t measure_length_ns(uint64_t then_cycles, uint64_t then_ns, struct reading now)
{
    uint64_t cycles = low_bits(now.cycles - then_cycles, CYCLES_BITS);
    if (!now.is_precise || cycles == 0 || now.ns <= then_ns)
        return 0;

    uint128 length_ns = ((uint128)(now.ns - then_ns) << SEGMENT_BITS) / cycles;
    return length_ns >> LENGTH_BITS == 0 ? (uint64_t)length_ns : 0;
}

/* The line of the segment before this one. Nobody can tell the time by that, so the first line in
 * use is drawn from a reading made after everybody has left the kernel's clock. */
static inline struct pair calibration_first_segment(struct pair trial, struct reading now)
{
    uint64_t length_ns = measure_length_ns(trial.tag >> MODE_BITS, trial.state, now);

    if (length_ns == 0)
        return calibration_restart(trial, now);
    return segment_line(now.cycles - SEGMENT_CYCLES, length_ns,
                        now.ns - segment_elapsed_ns(length_ns, now.cycles) - length_ns);
}

/* A line goes through the reading, unless it would then start before the last has ended. One that
 * starts ahead makes the next pace seem slower, which brings the lines back. */
static inline struct pair calibration_after_segment(struct pair line, struct reading now)
{
    uint64_t old_ns = segment_length_ns(line), margin_ns = old_ns / DISAGREEMENT_ONE_IN;
    uint64_t length_ns = measure_length_ns(segment_first_cycle(line), line.state, now);

    if (length_ns == 0 || length_ns + margin_ns < old_ns || length_ns > old_ns + margin_ns)
        return calibration_restart(line, now);
    return segment_line(now.cycles, length_ns,
                        max_u64(now.ns - segment_elapsed_ns(length_ns, now.cycles),
                                calibration_floor(line, now.ns)));
}
