/* What the public handles are, and how they follow a region's changes. */
#pragma once

#include "check/fast_path.h"
#include "handle/rcu.h"
#include "handle/redis_config.h"
#include "handle/region_view.h"
#include "table/fast_lookup.h"

struct ratemap_policy {
    const struct view *_Atomic view;       /* read under RCU; NULL while the policy is removed */
    fast_path_check *_Atomic fast_path[2]; /* by has_out */
    struct table_hint table;
    ratemap *map;
    ratemap_policy *next;
    char name[RATEMAP_NAME_MAX + 1];
};

/* What every request asks of the snapshot, copied so that it takes no read-side section. Each field
 * stands alone. The generation is stored last, so whoever finds it current finds them so too. */
struct cached_settings {
    _Atomic uint64_t generation;
    _Atomic unsigned headers;
    _Atomic unsigned ipv6_prefix;
    _Atomic bool has_proxies;
    _Atomic bool has_cluster;
};

struct ratemap {
    struct region region;
    struct config config; /* as it was opened */
    bool ignores_region_settings;

    /* These change under rcu_writer_lock. */
    struct region_view *_Atomic region_view; /* read under RCU */
    struct cached_settings cached;
    struct region_view *retired;
    ratemap_policy *handles; /* one for every name that the map has seen */
    ratemap_route *route_handles;
    struct mapping *mappings;
    struct mailbox mailbox;
    struct mapping *mailbox_mapping;
    struct redis_config redis_config;

    struct syncer *syncer;           /* under the writers' lock */
    _Atomic uint64_t syncer_process; /* the process_serial that started it; or 0 */
    shared_word is_syncer_ready; /* its first attempt to connect is over, or it has none to make */
};

/* A map with no region and no snapshot yet. Takes over `config`, also on failure. */
ratemap *map_new(struct config *config, ratemap_error *error);

/* It has no syncer and no ticket. */
void map_free(ratemap *map);

/* For the public calls that need one. `map` may be NULL. */
bool map_has_region(const ratemap *map, ratemap_error *error);

/* Gives a map with no region the snapshot that a new one would have. */
bool map_init_without_region(ratemap *map, ratemap_error *error);

/* Brings the snapshot up to the region's generation; takes no lock if it is there already. Not from
 * inside a read-side section of ours. After a failure the old snapshot stays. */
bool map_refresh(ratemap *map, ratemap_error *error);

static inline bool map_is_current(const ratemap *map)
{
    return !map->region.header ||
           atomic_load(&map->cached.generation) == shared_load(&map->region.header->generation);
}

/* For calls that cannot fail. Following changes only what is private to the map, so it is no breach
 * of `const`; and if it fails, the calls on the handles will say why. */
void map_refresh_ignoring_errors(const ratemap *map);

static inline void map_refresh_if_stale(const ratemap *map)
{
    if (unlikely(!map_is_current(map)))
        map_refresh_ignoring_errors(map);
}

/* A forked child has its parent's record of a thread, and no such thread. */
static inline bool map_has_syncer(const ratemap *map)
{
    return atomic_load(&map->syncer_process) == process_serial();
}

/* Catches up, and enters a read-side section. */
const struct region_view *map_read_lock(const ratemap *map);

/* The same as map_refresh, for a call on a policy. Returns 0 if that has a view with a table, or
 * else an error. */
int policy_refresh(ratemap_policy *policy);

bool policy_is_cluster(ratemap_policy *policy);

/* Keeps the present snapshot, for work that is too long for a read-side section. */
struct region_view *map_pin(ratemap *map);
void map_unpin(ratemap *map, struct region_view *region_view);

/* False if the view has become stale. */
typedef bool view_reader(const struct view *view, void *result);

/* Runs such work on a policy's view, again if need be. Returns RATEMAP_OK or an error. */
int policy_read(ratemap_policy *policy, view_reader *read, void *result);

/* NULL if the snapshot lacks the policy. */
const struct view *region_view_find(const struct region_view *region_view,
                                    const ratemap_policy *policy);

static inline struct http_settings map_http(const ratemap *map)
{
    map_refresh_if_stale(map);
    return (struct http_settings){atomic_load(&map->cached.headers),
                                  atomic_load(&map->cached.ipv6_prefix)};
}
