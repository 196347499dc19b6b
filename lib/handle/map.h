/* A process's handle on a region, and how it follows the region's reconfigurations. */
#pragma once

#include "cluster/mailbox/mailbox.h"
#include "handle/definitions.h"
#include "handle/owner.h"
#include "handle/rcu.h"
#include "handle/redis_config.h"
#include "handle/region_view.h"

/* Settings that every request needs, copied from the region view so that reading them needs no RCU
 * section. The fields are independent. The generation is stored last, so a reader that finds it
 * current also finds the others current. */
struct cached_settings {
    _Atomic uint64_t generation;
    _Atomic unsigned headers;
    _Atomic unsigned ipv6_prefix;
    _Atomic bool has_proxies;
    _Atomic bool has_cluster;
    _Atomic bool has_acl; /* a request may be banned or exempt whatever its limits */
};

/* The type of define_policy, which is in a higher layer: see admin/define.h. */
typedef ratemap_policy *policy_definer(ratemap *, struct span, ratemap_error *);

struct ratemap {
    struct region region;
    struct config config;    /* as it was opened */
    struct messages changes; /* what opening it did to the region */
    uint64_t opener;         /* the process_serial of the process that opened it */
    bool ignores_region_settings;
    fast_path_selector *select_fast_path;
    policy_definer *define;          /* or NULL */
    _Atomic uint64_t next_search_ns; /* for a dynamic policy that is unused */
    ratemap_policy client_ban;       /* stands in for a policy when a client's address is banned */

    /* These change under rcu_writer_lock. */
    struct region_view *_Atomic region_view; /* read under RCU */
    struct cached_settings cached;
    struct region_view *retired;
    struct handles handles;
    struct mapping *mappings;
    struct mailbox mailbox;
    struct mapping *mailbox_mapping;
    struct redis_config redis_config;
    struct owner owner;

    struct syncer *syncer;           /* under rcu_writer_lock */
    _Atomic uint64_t syncer_process; /* the process_serial that started it; or 0 */
    shared_word syncer_stage;        /* an enum syncer_stage */

    struct definitions definitions;
};

/* Creates a map with no region or view yet. It takes ownership of `config`, even on failure. */
ratemap *map_new(struct config *config, fast_path_selector *select_fast_path, ratemap_error *error);

/* The map must have no syncer and no tickets. */
void map_free(ratemap *map);

/* Validates the argument of a public call that needs a region. `map` may be NULL. */
bool map_has_region(const ratemap *map, ratemap_error *error);

/* Gives a map without a region the view that a new region would have. */
bool map_init_without_region(ratemap *map, ratemap_error *error);

/* Updates the region view to the region's generation, and takes no lock if it is already current.
 * Do not call it inside one of our read-side sections. After a failure, the old view remains. */
bool map_refresh(ratemap *map, ratemap_error *error);

static inline bool map_is_current(const ratemap *map)
{
    return !map->region.header ||
           atomic_load(&map->cached.generation) == shared_load(&map->region.header->generation);
}

/* For calls that cannot fail. A refresh changes only the map's private state, so the map is still
 * logically const. If it fails, the next call on a policy reports the error. */
void map_refresh_ignoring_errors(const ratemap *map);

static inline void map_refresh_if_stale(const ratemap *map)
{
    if (unlikely(!map_is_current(map)))
        map_refresh_ignoring_errors(map);
}

/* A forked child inherits its parent's `syncer` field, but not the thread. */
static inline bool map_has_syncer(const ratemap *map)
{
    return atomic_load(&map->syncer_process) == process_serial();
}

/* Refreshes the map if it is stale, and enters a read-side section. */
const struct region_view *map_read_lock(const ratemap *map);

/* map_refresh for a call on a policy. Returns 0 if the policy then has a table, or an error. */
int policy_refresh(ratemap_policy *policy);

/* For a policy that has been removed. Adds it again if it is dynamic. Returns 0 or an error. */
int policy_define_again(const ratemap_policy *policy);

/* If the region uses a feature of a later release, describes that in `warning`. */
bool map_find_unknown_feature(const ratemap *map, ratemap_error *warning);

/* Whether a check may have to wait, for Redis or for a permit. */
bool policy_may_wait(ratemap_policy *policy);

/* Keeps the current region view alive, for work that is too long for a read-side section. */
struct region_view *map_pin(ratemap *map);
void map_unpin(ratemap *map, struct region_view *region_view);

/* Returns false if the view has become stale. */
typedef bool view_reader(const struct view *view, void *result);

/* Runs `read` on a policy's pinned view until it succeeds. Returns RATEMAP_OK or an error. */
int policy_read(ratemap_policy *policy, view_reader *read, void *result);

static inline struct http_settings map_http(const ratemap *map)
{
    map_refresh_if_stale(map);
    return (struct http_settings){atomic_load(&map->cached.headers),
                                  atomic_load(&map->cached.ipv6_prefix)};
}
