#include "metrics/snapshot.h"

#include <math.h>
#include <stdlib.h>

#include "cluster_status.h"
#include "policy_kind.h"

const struct policy_snapshot *snapshot_find_policy(const struct snapshot *snapshot,
                                                   const char *name)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        if (snapshot->policies[i].name == name)
            return &snapshot->policies[i];
    }
    return NULL;
}

static int read_policy(struct policy_snapshot *one, ratemap_policy *policy)
{
    one->name = ratemap_policy_name(policy);
    one->info.size = sizeof one->info;
    one->stats.size = sizeof one->stats;
    one->denied_key_count = ratemap_denied_keys(policy, one->denied_keys, RATEMAP_DENIED_KEYS_MAX);
    if (one->denied_key_count < 0)
        return one->denied_key_count;
    one->heavy_key_count =
        ratemap_heaviest_keys(policy, one->heavy_keys, RATEMAP_HEAVIEST_KEYS_MAX);
    if (one->heavy_key_count < 0)
        return one->heavy_key_count;

    int status = ratemap_policy_describe(policy, &one->info);
    if (status >= 0)
        status = ratemap_policy_stats(policy, &one->stats);

    /* A rate is a moving average, so more digits would mean nothing. */
    one->stats.in_use = round(one->stats.in_use * 1000) / 1000;
    for (int i = 0; i < one->heavy_key_count; i++)
        one->heavy_keys[i].in_use = round(one->heavy_keys[i].in_use * 1000) / 1000;
    return status;
}

static bool has_route(const struct route_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].name == name)
            return true;
    }
    return false;
}

static int read_routes(struct route_list *list, ratemap *map,
                       ratemap_route *(*route_at)(ratemap *map, size_t index))
{
    size_t capacity = 0;

    while (route_at(map, capacity))
        capacity++;
    if (capacity > 0 && !(list->items = calloc(capacity, sizeof *list->items)))
        return RATEMAP_ERR_MEMORY;
    for (size_t i = 0; i < capacity; i++) {
        const ratemap_route *route = route_at(map, i);
        struct route_snapshot one = {ratemap_route_name(route), {.size = sizeof one.info}};

        if (!has_route(list, one.name) && ratemap_route_describe(route, &one.info) == RATEMAP_OK)
            list->items[list->count++] = one;
    }
    return RATEMAP_OK;
}

static void count_record(const ratemap_record *record, void *context)
{
    struct snapshot *snapshot = context;
    struct record_counts *counts = &snapshot->networks;

    if (record->policy) {
        const struct policy_snapshot *policy =
            snapshot_find_policy(snapshot, ratemap_policy_name(record->policy));
        if (!policy)
            return;
        counts = &snapshot->policies[policy - snapshot->policies].records;
    }
    counts->overrides += record->type == RATEMAP_RECORD_OVERRIDE;
    counts->credits += record->type == RATEMAP_RECORD_CREDIT;
    counts->bans += record->type == RATEMAP_RECORD_BAN;
    counts->allowed += record->type == RATEMAP_RECORD_ALLOW;
}

static int read_records(struct snapshot *snapshot, ratemap *map)
{
    int status = ratemap_region_record_stats(map, &snapshot->record_stats);
    return status < 0 ? status : ratemap_record_list(map, NULL, count_record, snapshot);
}

bool policy_is_cluster(const struct policy_snapshot *policy)
{
    return is_cluster_policy(&policy->info);
}

bool policy_has_capacity(const struct policy_snapshot *policy)
{
    return is_fair_share(&policy->info) || policy->info.is_in_flight;
}

size_t snapshot_count(const struct snapshot *snapshot, policy_filter *filter)
{
    size_t count = 0;

    for (size_t i = 0; i < snapshot->count; i++)
        count += filter(&snapshot->policies[i]);
    return count;
}

bool policy_uses_records(const struct policy_snapshot *policy)
{
    return policy->info.ban_scope || policy->stats.bans_started || policy->records.bans ||
           policy->records.overrides || policy->records.credits;
}

bool snapshot_uses_records(const struct snapshot *snapshot)
{
    const ratemap_record_stats *stats = &snapshot->record_stats;

    return snapshot_count(snapshot, policy_uses_records) > 0 || stats->records ||
           stats->auto_bans || stats->unsynced || snapshot->http.banned;
}

/* A concurrent apply can remove or reorder policies and routes, so skip missing and repeated ones.
 */
int snapshot_take(struct snapshot *snapshot, ratemap *map)
{
    size_t capacity = 1;

    while (ratemap_policy_at(map, capacity))
        capacity++;
    *snapshot = (struct snapshot){
        .at_ns = ratemap_now(map),
        .region_bytes = ratemap_region_bytes(map),
        .policies = calloc(capacity, sizeof *snapshot->policies),
        .routes.kind = "route",
        .descriptors.kind = "descriptor",
        .clock = ratemap_clock_name(map),
        .sync = get_sync_stats(map),
        .http = {.size = sizeof snapshot->http},
        .record_stats = {.size = sizeof snapshot->record_stats},
    };
    if (!snapshot->policies)
        return RATEMAP_ERR_MEMORY;

    for (size_t i = 0; i < capacity; i++) {
        ratemap_policy *policy = ratemap_policy_at(map, i);
        if (!policy || snapshot_find_policy(snapshot, ratemap_policy_name(policy)))
            continue;

        struct policy_snapshot *one = &snapshot->policies[snapshot->count];
        int status = read_policy(one, policy);
        if (status < 0 && status != RATEMAP_ERR_REMOVED)
            return status;
        if (status == RATEMAP_OK) {
            snapshot->is_split = one->stats.is_split;
            snapshot->count++;
        }
    }

    int status = ratemap_region_http_stats(map, &snapshot->http);
    if (status >= 0)
        status = read_records(snapshot, map);
    if (status >= 0)
        status = read_routes(&snapshot->routes, map, ratemap_route_at);
    return status < 0 ? status
                      : read_routes(&snapshot->descriptors, map, ratemap_descriptor_section_at);
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->routes.items);
    free(snapshot->descriptors.items);
    free(snapshot->policies);
    *snapshot = (struct snapshot){0};
}
