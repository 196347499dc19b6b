/* Reads the library's latency histograms, for checks and for Redis calls. */
#pragma once

#include <ratemap.h>

struct latency {
    const uint64_t *buckets; /* RATEMAP_LATENCY_BUCKETS elements */
    int64_t sum_ns;
};

/* `stats` points to a ratemap_stats or a ratemap_sync_stats, which name these fields alike. */
#define LATENCY_OF(stats)                                                                          \
    ((struct latency){(stats)->latency, (int64_t)((stats)->latency_sum_ns & INT64_MAX)})

uint64_t latency_samples(struct latency latency);

/* The upper bound of a bucket. It does not apply to the last bucket, which is unbounded. */
int64_t latency_bound_ns(size_t bucket);

/* The upper bound of the bucket that contains the percentile, or 0 if there are no samples. */
int64_t latency_percentile_ns(struct latency latency, uint64_t percent);
