#include "counters/counters.h"

void counters_add_sample(struct policy_block *block, uint64_t latency_ns)
{
    size_t bucket = 0;

    while (bucket + 1 < RATEMAP_LATENCY_BUCKETS && latency_ns > (uint64_t)RATEMAP_LATENCY_FIRST_NS
                                                                    << bucket)
        bucket++;
    shared_increment(&block->latency.buckets[bucket]);
    shared_add(&block->latency.sum_ns, latency_ns);
}

/* A check counts as allowed before it counts as delayed or would-deny. Reading them the other way
 * round keeps each part within the whole. */
void counters_read(const struct policy_block *block, ratemap_stats *stats)
{
    for (const struct counter_shard *shard = block->shards; shard < block->shards + COUNTER_SHARDS;
         shard++) {
        stats->delayed += shared_load(&shard->delayed);
        stats->would_deny += shared_load(&shard->would_deny);
        stats->ran_dry += shared_load(&shard->ran_dry);
        stats->evicted += shared_load(&shard->evicted);
        stats->table_full += shared_load(&shard->table_full);
        stats->allowed += shared_load(&shard->allowed);
        stats->denied += shared_load(&shard->denied);
    }
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++)
        stats->latency[i] += shared_load(&block->latency.buckets[i]);
    stats->latency_sum_ns += shared_load(&block->latency.sum_ns);
}
