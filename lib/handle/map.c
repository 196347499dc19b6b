/* A process replaces its region view when it first notices a new generation. Threads that are in
 * the middle of a call continue with the old view, which is unmapped after an RCU grace period.
 */
#include "handle/map.h"

#include <stdlib.h>

#include "base/error.h"
#include "region/catalog_plan.h"

/* Decisions depend only on the view. Other fields that are out of date only slow a check. */
static void update_policy_handle(ratemap_policy *handle, const struct view *view)
{
    uint32_t row = view ? view->fast_path_row : FAST_PATH_NONE;

    atomic_store(&handle->view, view);
    for (int has_out = 0; has_out <= 1; has_out++)
        atomic_store(&handle->fast_path[has_out], handle->map->select_fast_path(row, has_out));
    if (view)
        table_hint_set(&handle->table, &view->table);
}

ratemap *map_new(struct config *config, fast_path_selector *select_fast_path, ratemap_error *error)
{
    ratemap *map = rcu_prepare() && host_clock_prepare() ? calloc(1, sizeof *map) : NULL;

    if (!map) {
        config_free(config);
        fail_out_of_memory(error);
        return NULL;
    }
    map->config = *config;
    map->opener = process_serial();
    map->handles.map = map;
    map->owner.region = &map->region;
    map->owner.region_view = &map->region_view;
    map->select_fast_path = select_fast_path;
    map->client_ban = (ratemap_policy){.map = map, .name = RATEMAP_CLIENT_BAN};
    update_policy_handle(&map->client_ban, NULL);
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

static void cached_settings_set(struct cached_settings *cached,
                                const struct region_view *region_view)
{
    const struct catalog *catalog = region_view->revision.catalog;

    atomic_store(&cached->headers, catalog->headers);
    atomic_store(&cached->ipv6_prefix, catalog->ipv6_prefix);
    atomic_store(&cached->has_proxies, region_view->routing.proxies.count > 0);
    atomic_store(&cached->has_cluster, catalog_has_cluster(catalog));
    atomic_store(&cached->has_acl,
                 region_view->records.current.header || region_view->routing.options->cors[0]);
    atomic_store(&cached->generation, region_view->revision.generation);
}

/* The mailbox stays mapped for the life of the map, so that a check can sleep on it. */
static bool map_mailbox(ratemap *map, const struct catalog *catalog, ratemap_error *error)
{
    const struct region *region = &map->region;

    if (map->mailbox_mapping || !region->header || catalog->mailbox_offset == 0)
        return true;
    map->mailbox_mapping = mapping_acquire(&map->mappings, region, mailbox_extent(catalog), error);
    if (map->mailbox_mapping)
        map->mailbox = (struct mailbox){map->mailbox_mapping->address,
                                        &region->header->leader_state, region->clock};
    return map->mailbox_mapping;
}

/* The handles are updated first, so a thread that sees the new region view also sees them. */
static bool install(ratemap *map, struct revision revision, ratemap_error *error)
{
    if (!map_mailbox(map, revision.catalog, error)) {
        free(revision.catalog);
        return false;
    }

    struct view_context context = {&map->region, &map->mappings, &map->handles, &map->mailbox};
    struct region_view *region_view = region_view_new(context, revision, error);
    if (!region_view)
        return false;

    if (map->region.header)
        region_choose_clock(&map->region, revision.catalog);
    for (ratemap_policy *handle = map->handles.policies; handle; handle = handle->next)
        update_policy_handle(handle, region_view_find(region_view, handle));
    for (ratemap_route *handle = map->handles.routes; handle; handle = handle->next) {
        const struct route_view *view = routing_view_of(&region_view->routing, handle);
        atomic_store(&handle->block, view ? view->block : NULL);
    }
    if (map->region_view) {
        map->region_view->next = map->retired;
        map->retired = map->region_view;
    }
    atomic_store(&map->region_view, region_view);
    cached_settings_set(&map->cached, region_view);
    return true;
}

static void release_all(struct region_view *list)
{
    for (struct region_view *next; list; list = next) {
        next = list->next;
        region_view_release(list, true);
    }
}

/* If this thread cannot wait for a grace period, the retired views are left for a later call or
 * for map_free. */
static void reclaim(ratemap *map)
{
    rcu_writer_lock();
    bool has_retired = map->retired;
    rcu_writer_unlock();
    if (!has_retired || !rcu_can_synchronize())
        return;

    rcu_writer_lock();
    struct region_view *retired = map->retired;
    map->retired = NULL;
    rcu_writer_unlock();

    urcu_bp_synchronize_rcu();
    rcu_writer_lock();
    release_all(retired);
    rcu_writer_unlock();
}

/* Before the first view, the cached generation would match that of a destroyed region. */
static bool has_current_view(const ratemap *map)
{
    return atomic_load(&map->region_view) && map_is_current(map);
}

bool map_refresh(ratemap *map, ratemap_error *error)
{
    struct revision live;

    if (has_current_view(map))
        return true;

    rcu_writer_lock();
    bool ok = has_current_view(map) ||
              (region_load(&map->region, &live, error) && install(map, live, error));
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

int policy_define_again(const ratemap_policy *policy)
{
    ratemap_error error;

    if (!policy->map->define || !policy->is_dynamic)
        return RATEMAP_ERR_REMOVED;
    return policy->map->define(policy->map, span_of(policy->name), &error) ? 0 : error.code;
}

bool policy_may_wait(ratemap_policy *policy)
{
    if (policy_refresh(policy) != 0)
        return false;

    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    bool may_wait = view && (view->local || view->waiters);
    urcu_bp_read_unlock();
    return may_wait;
}

struct region_view *map_pin(ratemap *map)
{
    rcu_writer_lock();
    struct region_view *region_view = map->region_view;
    region_view->users++;
    rcu_writer_unlock();
    return region_view;
}

void map_unpin(ratemap *map, struct region_view *region_view)
{
    rcu_writer_lock();
    region_view_release(region_view, region_view != map->region_view);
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
    ratemap_error ignored;

    map_refresh((ratemap *)map, &ignored);
}

const struct region_view *map_read_lock(const ratemap *map)
{
    map_refresh_if_stale(map);
    urcu_bp_read_lock();
    return atomic_load(&map->region_view);
}

bool map_find_unknown_feature(const ratemap *map, ratemap_error *warning)
{
    const struct extension *unknown = extension_find_unknown(map_read_lock(map)->revision.catalog);

    if (unknown)
        fail(
            warning, RATEMAP_ERR_VERSION,
            "region %s uses a feature of a later release, %s, which this process does not enforce; "
            "upgrade ratemap",
            format_path(map->region.name).text, format_quoted(span_of(unknown->feature)).text);
    urcu_bp_read_unlock();
    return unknown != NULL;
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
    if (map->region.header && !owner_unregister(&map->owner))
        map->region.fd = -1;
    release_all(map->retired);
    if (map->mailbox_mapping)
        mapping_release(&map->mappings, &map->region, map->mailbox_mapping, false);
    if (map->region_view)
        region_view_release(map->region_view, false);
    handles_free(&map->handles);
    definitions_free(&map->definitions);
    region_close(&map->region);
    redis_config_free(&map->redis_config);
    config_free(&map->config);
    messages_free(&map->changes);
    free(map);
}
