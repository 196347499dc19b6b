#include "region/clock.h"

/* About a microsecond. A kernel that has left the counter mostly takes longer to tell the time. */
#define SHARP_CYCLES_MAX 2048

/* The first may wait for cold caches, and another for an interrupt. */
#define READING_TRIES 4

static struct reading read_both_clocks(void)
{
    struct reading reading = {0};

    for (int i = 0; i < READING_TRIES && !reading.is_precise; i++) {
        uint64_t before = cpu_cycles();
        uint64_t ns = host_clock();
        uint64_t taken = cpu_cycles() - before;
        reading = (struct reading){before + taken / 2, ns, taken <= SHARP_CYCLES_MAX};
    }
    return reading;
}

/* False if another has replaced `old` first. */
static bool recalibrate(struct shared_clock *shared, struct pair old, struct pair next)
{
    if (!cas128(&shared->calibration, old, next)) /* (B) */
        return false;
    if (calibration_mode(next) == MODE_CALIBRATING)
        shared_increment(&shared->mismatches);
    return true;
}

/* Each of these is false if the calibration has changed. */

static bool time_by_cycles(struct shared_clock *shared, struct pair line, uint64_t *ns)
{
    uint64_t cycles = cpu_cycles();
    if (likely(segment_holds(line, cycles))) {
        *ns = segment_time(line, cycles);
        return shared_load(&shared->calibration.tag) == line.tag;
    }

    struct reading now = read_both_clocks();
    struct pair next = calibration_after_segment(line, now);
    *ns = segment_time(next, now.cycles);
    return recalibrate(shared, line, next) && calibration_is_counting(next);
}

static bool time_by_kernel(struct shared_clock *shared, struct pair calibration, uint64_t *ns)
{
    uint64_t kernel_ns = host_clock();

    *ns = calibration_fallback(calibration, kernel_ns);
    if (!pair_is_unchanged(&shared->calibration, calibration)) /* (C) */
        return false;
    if (CPU_COUNTS_CYCLES && unlikely(calibration_mode(calibration) == MODE_CALIBRATING) &&
        calibration_is_complete(calibration, kernel_ns, shared_load(&shared->mismatches)))
        recalibrate(shared, calibration,
                    calibration_first_segment(calibration, read_both_clocks()));
    return true;
}

uint64_t clock_now(const struct region_clock *clock)
{
    for (uint64_t ns;;) {
        struct pair calibration = pair_load(&clock->shared->calibration);
        if (CPU_COUNTS_CYCLES && calibration_is_counting(calibration)
                ? time_by_cycles(clock->shared, calibration, &ns)
                : time_by_kernel(clock->shared, calibration, &ns))
            return ns + clock->offset;
    }
}

uint64_t clock_ceiling(const struct region_clock *clock)
{
    struct pair calibration;

    do
        calibration = pair_load(&clock->shared->calibration);
    while (!pair_is_unchanged(&clock->shared->calibration, calibration));
    return calibration_fallback(calibration, host_clock()) + clock->offset;
}

bool clock_is_counting(const struct region_clock *clock)
{
    clock_now(clock); /* which ends a trial that is due to */
    return calibration_is_counting(pair_load(&clock->shared->calibration));
}

void clock_allow_cycles(const struct region_clock *clock)
{
    struct shared_clock *shared = clock->shared;

    for (struct pair old; calibration_mode(old = pair_load(&shared->calibration)) == MODE_OFF;) {
        shared_store(&shared->mismatches, 0);
        cas128(&shared->calibration, old, calibration_restart(old, read_both_clocks()));
    }
}

void clock_forbid_cycles(const struct region_clock *clock)
{
    struct shared_clock *shared = clock->shared;

    for (struct pair old; calibration_mode(old = pair_load(&shared->calibration)) != MODE_OFF;)
        cas128(&shared->calibration, old, calibration_off(old, host_clock()));
}
