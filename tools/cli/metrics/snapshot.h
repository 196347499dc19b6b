/* A snapshot of the statistics of all policies and routes in a region. */
#pragma once

#include <ratemap.h>

/* The records in force, of one policy or of the networks. */
struct record_counts {
    uint64_t overrides, credits, bans, allowed;
};

struct policy_snapshot {
    const char *name;
    ratemap_policy_info info;
    ratemap_stats stats;
    struct record_counts records;
    int denied_key_count;
    ratemap_denied_key denied_keys[RATEMAP_DENIED_KEYS_MAX];
    int heavy_key_count;
    ratemap_heaviest_key heavy_keys[RATEMAP_HEAVIEST_KEYS_MAX];
};

struct route_snapshot {
    const char *name;
    ratemap_route_info info;
};

/* The routes, or the [descriptor] sections. */
struct route_list {
    const char *kind; /* "route" or "descriptor" */
    size_t count;
    struct route_snapshot *items;
};

struct snapshot {
    int64_t at_ns;
    uint64_t region_bytes;
    size_t count;
    struct policy_snapshot *policies;
    struct route_list routes, descriptors;
    bool is_split;
    const char *clock;
    ratemap_sync_stats sync;
    ratemap_http_stats http;
    struct record_counts networks;
    ratemap_record_stats record_stats;
};

/* Returns RATEMAP_OK or an error code. Free the snapshot in both cases. */
int snapshot_take(struct snapshot *snapshot, ratemap *map);
void snapshot_free(struct snapshot *snapshot);

/* Whether there is anything to show about records, for one policy or for the region. */
bool policy_uses_records(const struct policy_snapshot *policy);
bool snapshot_uses_records(const struct snapshot *snapshot);

typedef bool policy_filter(const struct policy_snapshot *policy);

/* Filters for the metrics that only some policies have. */
bool policy_is_cluster(const struct policy_snapshot *policy);
bool policy_has_capacity(const struct policy_snapshot *policy); /* fair share or concurrency */

size_t snapshot_count(const struct snapshot *snapshot, policy_filter *filter);

/* `name` must come from ratemap_policy_name, because it is compared by address. May return NULL. */
const struct policy_snapshot *snapshot_find_policy(const struct snapshot *snapshot,
                                                   const char *name);
