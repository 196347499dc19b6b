/* The public calls that read counters, and the denied and the heaviest keys. */
#include <string.h>

#include "base/sized_struct.h"
#include "check/call.h"
#include "check/reclaim.h"
#include "counters/counters.h"
#include "counters/denied_keys.h"
#include "engine/count_keys.h"
#include "fair_share/key_names.h"
#include "fair_share/usage.h"
#include "handle/map.h"

static void add_key(const struct view *view, const struct slot_ref *key, uint64_t now, void *result)
{
    ratemap_stats *stats = result;

    stats->live_keys += view->algorithm->is_live(&view->params, view_record(view, *key), now);
}

static void add_key_and_permits(const struct view *view, const struct slot_ref *key, uint64_t now,
                                void *result)
{
    ratemap_stats *stats = result;

    add_key(view, key, now, stats);
    stats->in_use +=
        (double)view->algorithm->usage(&view->params, view_record(view, *key), now).used;
}

/* count_live_keys for a concurrency policy, which sums the permits in the same scan. Such a policy
 * has no lease table. */
static bool count_keys_and_permits(const struct view *view, ratemap_stats *stats)
{
    return (!view->previous || visit_keys(view->previous, add_key, stats)) &&
           visit_keys(view, add_key_and_permits, stats);
}

static bool read_stats(const struct view *view, void *result)
{
    ratemap_stats *stats = result;

    *stats = (ratemap_stats){.capacity = view->policy.keys};
    counters_read(view->block, stats);
    stats->waiting = waiters_count(view, view_scan_time(view));
    if (!view_is_fair_share(view))
        return view->algorithm->permits ? count_keys_and_permits(view, stats)
                                        : count_live_keys(view, &stats->live_keys);

    struct fair_usage usage;
    bool is_current = fair_usage_read(view, &usage);
    stats->in_use = usage.in_use;
    stats->live_keys = usage.keys;
    if (view->algorithm->takes & TAKES_HOLD)
        stats->capacity = FAIR_PERMITS_MAX;
    return is_current;
}

/* A server that has room denies nothing, so nobody else may have looked for dead owners. */
static int read_after_reclaim(ratemap_policy *policy, view_reader *read, void *result)
{
    if (policy_refresh(policy) == 0)
        reclaim_permits(policy->map, call_start);
    return policy_read(policy, read, result);
}

int ratemap_policy_stats(ratemap_policy *policy, ratemap_stats *stats)
{
    ratemap_stats filled;

    if (!policy || !sized_is_valid(stats, STATS_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;

    int status = read_after_reclaim(policy, read_stats, &filled);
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

struct heaviest_list {
    ratemap_heaviest_key *keys;
    size_t capacity, count;
};

static bool read_heaviest_keys(const struct view *view, void *result)
{
    struct heaviest_list *list = result;
    struct fair_usage usage = {0};

    if (view_is_fair_share(view) && view->policy.record_keys && !fair_usage_read(view, &usage))
        return false;
    list->count = min_u64(usage.count, list->capacity);
    for (size_t i = 0; i < list->count; i++) {
        list->keys[i].in_use = usage.heaviest[i].in_use;
        list->keys[i].key_len = key_name_read(view, view->handle->map->region.secret,
                                              usage.heaviest[i].fingerprint, list->keys[i].key);
    }
    return true;
}

int ratemap_heaviest_keys(ratemap_policy *policy, ratemap_heaviest_key *keys, size_t capacity)
{
    struct heaviest_list list = {keys, capacity, 0};
    int status = policy && keys ? read_after_reclaim(policy, read_heaviest_keys, &list)
                                : RATEMAP_ERR_ARGUMENT;

    return status == RATEMAP_OK ? (int)list.count : status;
}
