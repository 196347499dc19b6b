#include "counters/counters.h"

void histogram_add(struct latency_histogram *histogram, uint64_t latency_ns)
{
    size_t bucket = 0;

    while (bucket + 1 < RATEMAP_LATENCY_BUCKETS && latency_ns > (uint64_t)RATEMAP_LATENCY_FIRST_NS
                                                                    << bucket)
        bucket++;
    shared_increment(&histogram->buckets[bucket]);
    shared_add(&histogram->sum_ns, latency_ns);
}

void histogram_read(const struct latency_histogram *histogram,
                    uint64_t buckets[RATEMAP_LATENCY_BUCKETS], uint64_t *sum_ns)
{
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++)
        buckets[i] = shared_load(&histogram->buckets[i]);
    *sum_ns = shared_load(&histogram->sum_ns);
}

/* A check increments `allowed` before `delayed` or `would_deny`, possibly in another shard. Reading
 * them in the opposite order ensures that those never exceed `allowed`. */
void counters_read(const struct policy_block *block, ratemap_stats *stats)
{
    const struct counter_shard *end = block->shards + COUNTER_SHARDS;

    for (const struct counter_shard *shard = block->shards; shard < end; shard++) {
        stats->delayed += shared_load(&shard->delayed);
        stats->would_deny += shared_load(&shard->would_deny);
        stats->ran_dry += shared_load(&shard->ran_dry);
        stats->evicted += shared_load(&shard->evicted);
        stats->table_full += shared_load(&shard->table_full);
        stats->fallback += shared_load(&shard->fallback);
    }
    for (const struct counter_shard *shard = block->shards; shard < end; shard++) {
        stats->allowed += shared_load(&shard->allowed);
        stats->denied += shared_load(&shard->denied);
    }
    histogram_read(&block->latency, stats->latency, &stats->latency_sum_ns);
    stats->waited = shared_load(&block->leases.waited);
    stats->overdrawn = (double)shared_load(&block->leases.overdrawn_milli) / 1000;
    stats->returned = (double)shared_load(&block->leases.returned_milli) / 1000;
    stats->leased = (double)shared_load(&block->leases.leased_milli) / 1000;
    stats->leases = shared_load(&block->leases.leases);
    stats->bans_started = shared_load(&block->bans_started);
    stats->reclaimed = shared_load(&block->reclaimed);
    stats->unowned = shared_load(&block->unowned);
}

static uint64_t http_total(const struct region_header *header, enum http_counter counter)
{
    uint64_t total = 0;

    for (size_t i = 0; i < HTTP_SHARDS; i++)
        total += shared_load(&header->http[i].counts[counter]);
    return total;
}

void http_counters_read(const struct region_header *header, ratemap_http_stats *stats)
{
    stats->unmatched = http_total(header, HTTP_UNMATCHED);
    stats->ambiguous_paths = http_total(header, HTTP_AMBIGUOUS_PATHS);
    stats->key_fallbacks = http_total(header, HTTP_KEY_FALLBACKS);
    stats->invalid = http_total(header, HTTP_INVALID);
    stats->failed_open = http_total(header, HTTP_FAILED_OPEN);
    stats->failed_closed = http_total(header, HTTP_FAILED_CLOSED);
    stats->banned = http_total(header, HTTP_BANNED);
    stats->unmatched_descriptors = http_total(header, HTTP_UNMATCHED_DESCRIPTORS);
}
