/* The statistics counters, sharded by CPU. Each only increases, by one instruction, and no decision
 * depends on it, so any memory order would do. If a caller dies between its decision and the
 * increment, that check is not counted. */
#pragma once

#include "region/format.h"

#define LATENCY_SAMPLING 256

/* `counter` is a field of struct counter_shard or struct route_shard. */
#define COUNT(block, counter) per_cpu_increment(&(block)->shards[0].counter)

/* The number of checks that this CPU has counted, for sampling. */
static inline uint64_t counters_checks_so_far(const struct policy_block *block)
{
    const struct counter_shard *shard = &block->shards[current_shard()];
    return shared_load(&shard->allowed) + shared_load(&shard->denied);
}

/* Whether to measure the latency of the next check. */
static inline bool counters_want_sample(const struct policy_block *block)
{
    return counters_checks_so_far(block) % LATENCY_SAMPLING == 0;
}

/* `header` is NULL for a map without a region. Returns the shard's previous count. */
static inline uint64_t http_counters_add(struct region_header *header, enum http_counter counter,
                                         uint64_t count)
{
    return header ? shared_add(&header->http[cpu_number() % HTTP_SHARDS].counts[counter], count)
                  : 0;
}

void http_counters_read(const struct region_header *header, ratemap_http_stats *stats);

void histogram_add(struct latency_histogram *histogram, uint64_t latency_ns);
void histogram_read(const struct latency_histogram *histogram,
                    uint64_t buckets[RATEMAP_LATENCY_BUCKETS], uint64_t *sum_ns);

/* The counters in `stats` must start at zero. */
void counters_read(const struct policy_block *block, ratemap_stats *stats);
