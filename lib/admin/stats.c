/* The public calls that read counters and denied keys. */
#include <string.h>

#include "base/sized_struct.h"
#include "counters/counters.h"
#include "counters/denied_keys.h"
#include "engine/count_keys.h"
#include "handle/map.h"

static bool read_stats(const struct view *view, void *result)
{
    ratemap_stats *stats = result;

    *stats = (ratemap_stats){.capacity = view->policy.keys};
    counters_read(view->block, stats);
    return count_live_keys(view, &stats->live_keys);
}

int ratemap_policy_stats(ratemap_policy *policy, ratemap_stats *stats)
{
    ratemap_stats filled;

    if (!policy || !sized_is_valid(stats, STATS_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;

    int status = policy_read(policy, read_stats, &filled);
    if (status == RATEMAP_OK) {
        filled.is_split = region_is_split(&policy->map->region);
        sized_fill(stats, &filled, sizeof filled);
    }
    return status;
}

int ratemap_region_sync_stats(ratemap *map, ratemap_sync_stats *stats)
{
    ratemap_error error;

    if (!sized_is_valid(stats, SYNC_STATS_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;
    if (!map_has_region(map, &error) || !map_refresh(map, &error))
        return error.code;

    const struct leader_state *leader_state = &map->region.header->leader_state;
    struct region_view *region_view = map_pin(map);
    uint64_t now = clock_now(&map->region.clock);
    ratemap_sync_stats filled = {
        .is_needed = catalog_has_cluster(region_view->revision.catalog),
        .has_syncer = leader_is_alive(leader_state, now),
        .is_reachable = leader_link(leader_state, now) == LINK_UP,
        .calls = shared_load(&leader_state->calls),
        .errors = shared_load(&leader_state->errors),
        .reconnects = shared_load(&leader_state->reconnects),
    };
    map_unpin(map, region_view);
    histogram_read(&leader_state->latency, filled.latency, &filled.latency_sum_ns);
    sized_fill(stats, &filled, sizeof filled);
    return RATEMAP_OK;
}

struct key_list {
    ratemap_denied_key keys[RATEMAP_DENIED_KEYS_MAX];
    size_t count;
};

static bool read_denied_keys(const struct view *view, void *result)
{
    struct key_list *list = result;

    list->count = view->policy.record_keys ? denied_keys_read(&view->block->denied, list->keys) : 0;
    return view_is_current(view);
}

int ratemap_denied_keys(ratemap_policy *policy, ratemap_denied_key *keys, size_t capacity)
{
    struct key_list list;

    if (!policy || !keys)
        return RATEMAP_ERR_ARGUMENT;

    int status = policy_read(policy, read_denied_keys, &list);
    if (status != RATEMAP_OK)
        return status;

    size_t count = min_u64(list.count, capacity);
    memcpy(keys, list.keys, count * sizeof *keys);
    return (int)count;
}
