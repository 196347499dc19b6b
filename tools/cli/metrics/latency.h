/* The library's histograms of time: of checks, and of calls to Redis. */
#pragma once

#include <ratemap.h>

struct latency {
    const uint64_t *buckets; /* RATEMAP_LATENCY_BUCKETS of them */
    int64_t sum_ns;
};

struct latency latency_of_checks(const ratemap_stats *stats);
struct latency latency_of_calls(const ratemap_sync_stats *stats);

uint64_t latency_samples(struct latency latency);

/* The last bucket has no bound. */
int64_t latency_bound_ns(size_t bucket);

/* The bound of the bucket that holds this share of the samples; 0 if there are none. */
int64_t latency_percentile_ns(struct latency latency, uint64_t percent);
