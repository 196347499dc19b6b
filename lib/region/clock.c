#include "region/clock.h"

/* About a microsecond. If the kernel has stopped using the counter, its clock is usually slower. */
#define SAMPLE_CYCLES_MAX 2048

/* The first try may be slowed by cold caches, and a later one by an interrupt. */
#define SAMPLE_TRIES 4

static struct clock_sample sample_clocks(void)
{
    struct clock_sample sample = {0};

    for (int i = 0; i < SAMPLE_TRIES && !sample.is_precise; i++) {
        uint64_t before = cpu_cycles();
        uint64_t ns = host_clock();
        uint64_t taken = cpu_cycles() - before;
        sample = (struct clock_sample){before + taken / 2, ns, taken <= SAMPLE_CYCLES_MAX};
    }
    return sample;
}

/* Returns false if another caller replaced `old` first. */
static bool recalibrate(struct shared_clock *shared, struct pair old, struct pair next)
{
    if (!cas128(&shared->calibration, old, next)) /* (B) */
        return false;
    if (calibration_mode(next) == MODE_CALIBRATING)
        shared_increment(&shared->mismatches);
    return true;
}

/* The next two functions return false if the calibration changed, and the caller must retry. */

static bool time_by_cycles(struct shared_clock *shared, struct pair segment, uint64_t *ns)
{
    uint64_t cycles = cpu_cycles();
    if (likely(segment_contains(segment, cycles))) {
        *ns = segment_time(segment, cycles);
        return shared_load(&shared->calibration.tag) == segment.tag;
    }

    struct clock_sample now = sample_clocks();
    struct pair next = calibration_after_segment(segment, now);
    *ns = segment_time(next, now.cycles);
    return recalibrate(shared, segment, next) && calibration_is_counting(next);
}

static bool time_by_kernel(struct shared_clock *shared, struct pair calibration, uint64_t *ns)
{
    uint64_t kernel_ns = host_clock();

    *ns = calibration_fallback(calibration, kernel_ns);
    if (!pair_is_unchanged(&shared->calibration, calibration)) /* (C) */
        return false;
    if (CPU_COUNTS_CYCLES && unlikely(calibration_mode(calibration) == MODE_CALIBRATING) &&
        calibration_is_complete(calibration, kernel_ns, shared_load(&shared->mismatches)))
        recalibrate(shared, calibration, calibration_first_segment(calibration, sample_clocks()));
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
    clock_now(clock); /* this finishes calibrating, if that is due */
    return calibration_is_counting(pair_load(&clock->shared->calibration));
}

void clock_allow_cycles(const struct region_clock *clock)
{
    struct shared_clock *shared = clock->shared;

    for (struct pair old; calibration_mode(old = pair_load(&shared->calibration)) == MODE_OFF;) {
        shared_store(&shared->mismatches, 0);
        cas128(&shared->calibration, old, calibration_restart(old, sample_clocks()));
    }
}

void clock_forbid_cycles(const struct region_clock *clock)
{
    struct shared_clock *shared = clock->shared;

    for (struct pair old; calibration_mode(old = pair_load(&shared->calibration)) != MODE_OFF;)
        cas128(&shared->calibration, old, calibration_off(old, host_clock()));
}
