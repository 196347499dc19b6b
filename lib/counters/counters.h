/* A policy's counters. Each only rises, by one atomic addition, and nothing is decided by it; so
 * any memory order would do. A caller that dies between its decision and its count leaves that one
 * out.
 */
#pragma once

#include "base/cpu.h"
#include "region/format.h"

#define LATENCY_SAMPLING 256

/* Any shard gives the same totals. The CPU's own is the one that no other is writing. */
static inline struct counter_shard *counters_for_cpu(struct policy_block *block)
{
    return &block->shards[cpu_number() % COUNTER_SHARDS];
}

/* Whether the next check is one to time. */
static inline bool counters_want_sample(const struct counter_shard *shard)
{
    return (shared_load(&shard->allowed) + shared_load(&shard->denied)) % LATENCY_SAMPLING == 0;
}

void histogram_add(struct latency_histogram *histogram, uint64_t latency_ns);
void histogram_read(const struct latency_histogram *histogram,
                    uint64_t buckets[RATEMAP_LATENCY_BUCKETS], uint64_t *sum_ns);

/* `stats` starts with its counters at zero. */
void counters_read(const struct policy_block *block, ratemap_stats *stats);
