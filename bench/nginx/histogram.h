/* A histogram of times that several processes add to. A bucket is at most 1/16 of its time wide. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define STEP_BITS 4
#define STEPS     (1U << STEP_BITS)
#define BUCKETS   ((size_t)64 * STEPS)

struct histogram {
    _Atomic uint64_t counts[BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    size_t shift = 63 - (size_t)__builtin_clzll(ns | STEPS) - STEP_BITS;

    histogram->counts[shift * STEPS + (ns >> shift)]++;
}

/* Returns the least time of the bucket that has the percentile, or 0 if there are no times. */
static inline uint64_t histogram_percentile(const struct histogram *histogram, uint64_t per_mille)
{
    uint64_t total = 0;
    unsigned bucket = 0;

    for (unsigned i = 0; i < BUCKETS; i++)
        total += histogram->counts[i];
    for (uint64_t seen = 0; (seen += histogram->counts[bucket]) * 1000 < total * per_mille;)
        bucket++;
    return bucket < STEPS ? bucket : (uint64_t)(STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

static inline void histogram_clear(struct histogram *histogram)
{
    for (unsigned i = 0; i < BUCKETS; i++)
        histogram->counts[i] = 0;
}
