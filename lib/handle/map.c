/* A process replaces its snapshot when it first notices a new generation. Threads that are in the
 * middle of a call go on with the old one, which is unmapped only after they have all finished.
 */
#include "handle/map.h"

#include <stdlib.h>

#include "base/error.h"
#include "handle/rcu.h"
#include "region/catalog_plan.h"

ratemap *map_new(struct config *config, ratemap_error *error)
{
    ratemap *map = rcu_prepare() && host_clock_prepare() ? calloc(1, sizeof *map) : NULL;

    if (!map) {
        config_free(config);
        fail_out_of_memory(error);
        return NULL;
    }
    map->config = *config;
    return map;
}

bool map_has_region(const ratemap *map, ratemap_error *error)
{
    if (!map)
        return fail(error, RATEMAP_ERR_ARGUMENT, "the map is NULL; pass one from ratemap_open");
    return map->region.header ||
           fail(error, RATEMAP_ERR_NO_REGION,
                "the map has no region; open it without RATEMAP_OPEN_VALIDATE_ONLY");
}

const struct view *region_view_find(const struct region_view *region_view,
                                    const ratemap_policy *policy)
{
    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        if (region_view->views[i].handle == policy)
            return &region_view->views[i];
    }
    return NULL;
}

/* Only the view decides anything: a check that finds the rest out of step is just slower. */
static void handle_point(ratemap_policy *handle, const struct view *view)
{
    atomic_store(&handle->view, view);
    for (int has_out = 0; has_out <= 1; has_out++)
        atomic_store(&handle->fast_path[has_out],
                     fast_path_for(view ? view->fast_path_row : FAST_PATH_NONE, has_out));
    if (view)
        table_hint_set(&handle->table, &view->table);
}

static void point_routes(ratemap *map, const struct routing *routing)
{
    for (ratemap_route *handle = map->route_handles; handle; handle = handle->next) {
        const struct route_view *view = routing_view_of(routing, handle);
        atomic_store(&handle->block, view ? view->block : NULL);
    }
}

static void cached_settings_set(struct cached_settings *cached,
                                const struct region_view *region_view)
{
    const struct catalog *catalog = region_view->revision.catalog;

    atomic_store(&cached->headers, catalog->headers);
    atomic_store(&cached->ipv6_prefix, catalog->ipv6_prefix);
    atomic_store(&cached->has_proxies, region_view->routing.proxies.count > 0);
    atomic_store(&cached->has_cluster, catalog_has_cluster(catalog));
    atomic_store(&cached->generation, region_view->revision.generation);
}

/* The handles go first, so that whoever sees the new snapshot sees them too. */
static bool install(ratemap *map, struct revision revision, ratemap_error *error)
{
    struct region_view *region_view = region_view_new(map, revision, error);
    if (!region_view)
        return false;

    if (map->region.header)
        region_choose_clock(&map->region, revision.catalog);
    for (ratemap_policy *handle = map->handles; handle; handle = handle->next)
        handle_point(handle, region_view_find(region_view, handle));
    point_routes(map, &region_view->routing);
    if (map->region_view) {
        map->region_view->next = map->retired;
        map->retired = map->region_view;
    }
    atomic_store(&map->region_view, region_view);
    cached_settings_set(&map->cached, region_view);
    return true;
}

static void release_all(ratemap *map, struct region_view *list)
{
    for (struct region_view *next; list; list = next) {
        next = list->next;
        region_view_release(map, list, true);
    }
}

/* A program that uses liburcu itself may call us from a read-side section, and would wait for
 * itself. Its old snapshots then wait for a later call. */
static void reclaim(ratemap *map)
{
    if (urcu_bp_read_ongoing())
        return;

    rcu_writer_lock();
    struct region_view *retired = map->retired;
    map->retired = NULL;
    rcu_writer_unlock();
    if (!retired)
        return;

    urcu_bp_synchronize_rcu();
    rcu_writer_lock();
    release_all(map, retired);
    rcu_writer_unlock();
}

/* Before the first snapshot, the outline's generation would pass for that of a destroyed region. */
static bool has_followed(const ratemap *map)
{
    return atomic_load(&map->region_view) && map_is_current(map);
}

bool map_refresh(ratemap *map, ratemap_error *error)
{
    struct revision live;

    if (has_followed(map))
        return true;

    rcu_writer_lock();
    bool ok =
        has_followed(map) || (region_load(&map->region, &live, error) && install(map, live, error));
    rcu_writer_unlock();
    reclaim(map);
    return ok;
}

bool map_init_without_region(ratemap *map, ratemap_error *error)
{
    struct revision first;

    rcu_writer_lock();
    bool ok = plan_first(&map->config, &first, error) && install(map, first, error);
    rcu_writer_unlock();
    return ok;
}

int policy_refresh(ratemap_policy *policy)
{
    ratemap_error error;

    if (!policy->map->region.header)
        return RATEMAP_ERR_NO_REGION;
    if (!map_refresh(policy->map, &error))
        return error.code;
    return atomic_load(&policy->view) ? 0 : RATEMAP_ERR_REMOVED;
}

bool policy_is_cluster(ratemap_policy *policy)
{
    if (policy_refresh(policy) != 0)
        return false;

    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    bool is_cluster = view && view->local;
    urcu_bp_read_unlock();
    return is_cluster;
}

struct region_view *map_pin(ratemap *map)
{
    rcu_writer_lock();
    struct region_view *region_view = map->region_view;
    region_view->users++;
    rcu_writer_unlock();
    return region_view;
}

/* If this was its last user, a newer snapshot has taken its place. */
void map_unpin(ratemap *map, struct region_view *region_view)
{
    rcu_writer_lock();
    region_view_release(map, region_view, true);
    rcu_writer_unlock();
}

int policy_read(ratemap_policy *policy, view_reader *read, void *result)
{
    for (;;) {
        int error = policy_refresh(policy);
        if (error)
            return error;

        struct region_view *region_view = map_pin(policy->map);
        const struct view *view = region_view_find(region_view, policy);
        bool is_done = view && read(view, result);
        map_unpin(policy->map, region_view);
        if (is_done)
            return RATEMAP_OK;
    }
}

void map_refresh_ignoring_errors(const ratemap *map)
{
    ratemap_error unwanted;

    map_refresh((ratemap *)map, &unwanted);
}

const struct region_view *map_read_lock(const ratemap *map)
{
    map_refresh_if_stale(map);
    urcu_bp_read_lock();
    return atomic_load(&map->region_view);
}

bool ratemap_sync_is_wanted(ratemap *map)
{
    if (!map || !map->region.header)
        return false;
    map_refresh_if_stale(map);
    return atomic_load(&map->cached.has_cluster) && !map_has_syncer(map);
}

ratemap_policy *ratemap_policy_at(ratemap *map, size_t index)
{
    if (!map)
        return NULL;

    const struct region_view *region_view = map_read_lock(map);
    ratemap_policy *policy =
        index < region_view->revision.catalog->count ? region_view->views[index].handle : NULL;
    urcu_bp_read_unlock();
    return policy;
}

ratemap_policy *ratemap_find(ratemap *map, const char *name)
{
    if (!map || !name)
        return NULL;

    const struct region_view *region_view = map_read_lock(map);
    const struct catalog *catalog = region_view->revision.catalog;
    const struct catalog_entry *entry = catalog_find(catalog, name);
    ratemap_policy *policy = entry ? region_view->views[entry - catalog->entries].handle : NULL;
    urcu_bp_read_unlock();
    return policy;
}

void map_free(ratemap *map)
{
    release_all(map, map->retired);
    if (map->mailbox_mapping)
        mapping_release(&map->mappings, &map->region, map->mailbox_mapping, false);
    if (map->region_view)
        region_view_release(map, map->region_view, false);
    for (ratemap_policy *handle = map->handles, *next; handle; handle = next) {
        next = handle->next;
        free(handle);
    }
    for (ratemap_route *handle = map->route_handles, *next; handle; handle = next) {
        next = handle->next;
        free(handle);
    }
    region_close(&map->region);
    redis_config_free(&map->redis_config);
    config_free(&map->config);
    free(map);
}
