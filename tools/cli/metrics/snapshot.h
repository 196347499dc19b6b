/* What all of a region's policies have been doing, read at one time. */
#pragma once

#include <ratemap.h>

struct policy_reading {
    const char *name;
    ratemap_policy_info info;
    bool is_cluster;
    ratemap_stats stats;
    int denied_key_count;
    ratemap_denied_key denied_keys[RATEMAP_DENIED_KEYS_MAX];
};

struct route_reading {
    const char *name;
    ratemap_route_info info;
};

struct reading {
    int64_t at_ns;
    uint64_t region_bytes;
    size_t count;
    struct policy_reading *policies;
    size_t route_count;
    struct route_reading *routes;
    bool is_split;
    const char *clock;
    size_t cluster_count; /* of its policies */
    ratemap_sync_stats sync;
};

/* Returns RATEMAP_OK or an error. Free the reading in either case. */
int reading_take(struct reading *reading, ratemap *map);
void reading_free(struct reading *reading);

/* `name` is from ratemap_policy_name, whose address stands for the policy. NULL if it is absent. */
const struct policy_reading *reading_find(const struct reading *reading, const char *name);

/* How much of the key's name is there. */
size_t denied_key_bytes(const ratemap_denied_key *key);
