/* Converting CPU cycles to host time. These are pure functions; clock.h has the shared protocol.
 *
 * The counter's range is divided into segments of a few milliseconds. A calibration is a linear
 * function that is valid for one segment only, so a faulty counter is detected within one segment.
 *
 *   off --allowed--> calibrating --long enough--> counting --next segment--> counting
 *                         ^----------- counter disagrees with the kernel -------'
 */
#pragma once

#include "base/atomic.h"
#include "base/clock.h"

/* A calibration is a pair. Its tag has the mode in the low bits. Its state is the segment's start
 * time when counting, and otherwise a lower bound for the clock. All this is stored in regions. */
enum clock_mode {
    MODE_OFF = 0,         /* the rest of the tag is 0 */
    MODE_CALIBRATING = 1, /* the rest is the cycle count at which calibration began */
    MODE_COUNTING = 2,    /* the rest is the segment's length in ns, then its number */
};

#define MODE_BITS   2
#define LENGTH_BITS 24

/* 2^23 cycles are 3 ms at 2.8 GHz. LENGTH_BITS is enough for a counter as slow as 500 MHz. */
#define SEGMENT_BITS   23
#define SEGMENT_CYCLES (UINT64_C(1) << SEGMENT_BITS)
#define CYCLES_BITS    (64 - MODE_BITS - LENGTH_BITS + SEGMENT_BITS)

/* The kernel slews its clock by up to about 1 in 1000. A change of 1 in 256 is a counter fault. */
#define DISAGREEMENT_ONE_IN 256

/* The calibration time doubles after each mismatch, up to about nine hours. */
#define CALIBRATION_NS            (2 * NS_PER_MS)
#define CALIBRATION_DOUBLINGS_MAX 24

/* A segment cannot be this far ahead of the kernel's clock unless it is corrupt. */
#define LEAD_MAX_NS (100 * NS_PER_MS)

/* The cycle counter and the kernel's clock, read together. */
struct clock_sample {
    uint64_t cycles;
    uint64_t ns;
    bool is_precise; /* no delay came between the two reads */
};

static inline enum clock_mode calibration_mode(struct pair calibration)
{
    return (enum clock_mode)low_bits(calibration.tag, MODE_BITS);
}

static inline bool calibration_is_counting(struct pair calibration)
{
    return calibration.tag & MODE_COUNTING;
}

static inline uint64_t segment_length_ns(struct pair segment)
{
    return low_bits(segment.tag >> MODE_BITS, LENGTH_BITS);
}

static inline uint64_t segment_first_cycle(struct pair segment)
{
    return segment.tag >> (MODE_BITS + LENGTH_BITS) << SEGMENT_BITS;
}

static inline bool segment_contains(struct pair segment, uint64_t cycles)
{
    return (segment.tag ^ cycles << (64 - CYCLES_BITS)) >> (MODE_BITS + LENGTH_BITS) == 0;
}

static inline uint64_t segment_elapsed_ns(uint64_t length_ns, uint64_t cycles)
{
    return low_bits(cycles, SEGMENT_BITS) * length_ns >> SEGMENT_BITS;
}

static inline uint64_t segment_time(struct pair segment, uint64_t cycles)
{
    return segment.state + segment_elapsed_ns(segment_length_ns(segment), cycles);
}

static inline struct pair segment_create(uint64_t cycles, uint64_t length_ns, uint64_t start_ns)
{
    uint64_t tag = (cycles >> SEGMENT_BITS << LENGTH_BITS | length_ns) << MODE_BITS | MODE_COUNTING;
    return (struct pair){tag, start_ns};
}

/* A lower bound for future times: no time computed from this calibration is later. */
static inline uint64_t calibration_floor(struct pair calibration, uint64_t kernel_ns)
{
    uint64_t floor_ns = calibration.state;

    if (calibration_is_counting(calibration))
        floor_ns += segment_length_ns(calibration);
    return floor_ns <= kernel_ns + LEAD_MAX_NS ? floor_ns : 0;
}

/* The current time by the kernel's clock, raised to the floor so that it never goes backwards. */
static inline uint64_t calibration_fallback(struct pair calibration, uint64_t kernel_ns)
{
    return max_u64(kernel_ns, calibration_floor(calibration, kernel_ns));
}

static inline struct pair calibration_off(struct pair old, uint64_t kernel_ns)
{
    return (struct pair){MODE_OFF, calibration_floor(old, kernel_ns)};
}

static inline struct pair calibration_restart(struct pair old, struct clock_sample now)
{
    return (struct pair){now.cycles << MODE_BITS | MODE_CALIBRATING,
                         calibration_fallback(old, now.ns)};
}

static inline bool calibration_is_complete(struct pair calibration, uint64_t kernel_ns,
                                           uint64_t mismatches)
{
    return kernel_ns >= calibration_floor(calibration, kernel_ns) +
                            (CALIBRATION_NS << min_u64(mismatches, CALIBRATION_DOUBLINGS_MAX));
}

/* A segment's length at the rate measured since the given point, or 0 if that is implausible. */
static inline uint64_t measure_length_ns(uint64_t then_cycles, uint64_t then_ns,
                                         struct clock_sample now)
{
    uint64_t cycles = low_bits(now.cycles - then_cycles, CYCLES_BITS);
    if (!now.is_precise || cycles == 0 || now.ns <= then_ns)
        return 0;

    uint128 length_ns = ((uint128)(now.ns - then_ns) << SEGMENT_BITS) / cycles;
    return length_ns >> LENGTH_BITS == 0 ? (uint64_t)length_ns : 0;
}

/* Returns the segment before the current one, which has already ended. So the first segment in use
 * comes from a later sample, taken after every caller has stopped using the kernel's clock. */
static inline struct pair calibration_first_segment(struct pair calibration,
                                                    struct clock_sample now)
{
    uint64_t length_ns = measure_length_ns(calibration.tag >> MODE_BITS, calibration.state, now);

    if (length_ns == 0)
        return calibration_restart(calibration, now);
    return segment_create(now.cycles - SEGMENT_CYCLES, length_ns,
                          now.ns - segment_elapsed_ns(length_ns, now.cycles) - length_ns);
}

/* The next segment passes through the sample, unless it would then start before the last one ends.
 * Starting late makes the next measured rate lower, which removes the lead over the kernel. */
static inline struct pair calibration_after_segment(struct pair segment, struct clock_sample now)
{
    uint64_t old_ns = segment_length_ns(segment), margin_ns = old_ns / DISAGREEMENT_ONE_IN;
    uint64_t length_ns = measure_length_ns(segment_first_cycle(segment), segment.state, now);

    if (length_ns == 0 || length_ns + margin_ns < old_ns || length_ns > old_ns + margin_ns)
        return calibration_restart(segment, now);
    return segment_create(now.cycles, length_ns,
                          max_u64(now.ns - segment_elapsed_ns(length_ns, now.cycles),
                                  calibration_floor(segment, now.ns)));
}
