#include "metrics/latency.h"

uint64_t latency_samples(struct latency latency)
{
    uint64_t samples = 0;
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++)
        samples += latency.buckets[i];
    return samples;
}

int64_t latency_bound_ns(size_t bucket)
{
    return (int64_t)RATEMAP_LATENCY_FIRST_NS << bucket;
}

int64_t latency_percentile_ns(struct latency latency, uint64_t percent)
{
    uint64_t samples = latency_samples(latency), seen = latency.buckets[0];
    size_t bucket = 0;

    while (bucket + 1 < RATEMAP_LATENCY_BUCKETS && seen * 100 < samples * percent)
        seen += latency.buckets[++bucket];
    return samples > 0 ? latency_bound_ns(bucket) : 0;
}
