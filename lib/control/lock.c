#include "control/lock.h"

#include <stdlib.h>

#include "control/record_migration.h"
#include "control/record_sweep.h"
#include "counters/denied_keys.h"
#include "engine/migrate.h"
#include "fair_share/key_names.h"
#include "fair_share/rate.h"
#include "region/catalog_plan.h"
#include "region/catalog_publish.h"
#include "region/file.h"

bool check_all_known(const ratemap *map, const struct catalog *catalog, ratemap_error *error)
{
    const struct extension *unknown = extension_find_unknown(catalog);

    return !unknown ||
           fail(error, RATEMAP_ERR_VERSION,
                "region %s uses a feature of a later release, %s, so this one cannot "
                "change it; upgrade ratemap",
                format_path(map->region.name).text, format_quoted(span_of(unknown->feature)).text);
}

static bool migrate_policies(const ratemap *map, const struct region_view *region_view,
                             ratemap_error *error)
{
    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        const struct view *view = view_local(&region_view->views[i]);

        if (!view->policy.record_keys) {
            denied_keys_erase(&view->block->denied);
            denial_log_erase(view->denial_log, policy_id(view->salt));
            if (view->fair.area)
                key_names_erase(view->fair.area);
        }
        if (view->policy.algorithm == ALGORITHM_fair_rate)
            rate_migrate(view);
        if (view->previous && !migrate_all(view))
            return fail_damaged(map->region.name, "changed its generation while locked", error);
    }
    return true;
}

static void set_interrupted(const struct region_view *region_view, bool is_interrupted)
{
    if (region_view->records.current.header)
        shared_store(&region_view->records.current.header->is_interrupted, is_interrupted);
}

/* The sweep also removes the records of policies that are gone. */
static bool finish_records(const struct region_view *region_view, ratemap_error *error)
{
    set_interrupted(region_view, true);
    if (!records_sweep(region_view, error) ||
        (region_view->records.previous.header && !records_migrate(region_view, error)))
        return false;
    set_interrupted(region_view, false);
    return true;
}

bool finish_changes(ratemap *map, ratemap_error *error)
{
    if (!map_refresh(map, error))
        return false;

    struct region_view *region_view = map_pin(map);
    struct revision live = region_view->revision;
    bool ok =
        extension_find_unknown(live.catalog)
            ? !(live.generation & GENERATION_MIGRATING) || check_all_known(map, live.catalog, error)
            : migrate_policies(map, region_view, error) && finish_records(region_view, error) &&
                  publish_completion(&map->region, live, error);

    map_unpin(map, region_view);
    return ok && map_refresh(map, error);
}

static void pin(struct locked_map *locked)
{
    locked->region_view = map_pin(locked->map);
    set_interrupted(locked->region_view, true);
}

static void unpin(const struct locked_map *locked)
{
    set_interrupted(locked->region_view, false);
    map_unpin(locked->map, locked->region_view);
}

static bool finish_if_interrupted(ratemap *map, ratemap_error *error)
{
    if (!map_refresh(map, error))
        return false;

    struct region_view *region_view = map_pin(map);
    const struct records_header *header = region_view->records.current.header;
    bool is_interrupted = (region_view->revision.generation & GENERATION_MIGRATING) ||
                          (header && shared_load(&header->is_interrupted));
    bool ok = check_all_known(map, region_view->revision.catalog, error);

    map_unpin(map, region_view);
    return ok && (!is_interrupted || finish_changes(map, error));
}

bool map_lock(ratemap *map, uint64_t timeout_ns, struct locked_map *locked, ratemap_error *error)
{
    *locked = (struct locked_map){map, region_lock(&map->region, timeout_ns, error), NULL};
    if (locked->lock < 0)
        return false;
    if (!finish_if_interrupted(map, error)) {
        region_unlock(locked->lock);
        return false;
    }
    pin(locked);
    return true;
}

void map_unlock(const struct locked_map *locked)
{
    unpin(locked);
    region_unlock(locked->lock);
}

struct stored_records locked_record_capacity(const struct locked_map *locked)
{
    const struct record_table *table = &locked->region_view->records.current;
    const struct region_settings *own = &locked->map->config.region;

    return table->header ? table->stored
                         : (struct stored_records){
                               own->max_records ? own->max_records : DEFAULT_MAX_RECORDS,
                               own->max_auto_bans ? own->max_auto_bans : DEFAULT_MAX_AUTO_BANS, 1};
}

bool locked_extend(struct locked_map *locked, struct region_settings settings, struct plan plan,
                   ratemap_error *error)
{
    ratemap *map = locked->map;
    struct config config = {.region = settings};
    struct revision live = locked->region_view->revision, next = {0};

    config.region.denial_log.count = map->config.region.denial_log.count;
    config.region.max_owned_permits.count = map->config.region.max_owned_permits.count;
    config.region.record_keys = map->config.region.record_keys;
    plan.config = &config;

    bool ok = plan_next(live, plan, &next, error) &&
              publish_check_space(&map->region, live, next, error) &&
              publish_revision(&map->region, live, next, error) && finish_changes(map, error);
    free(next.catalog);
    unpin(locked);
    pin(locked);
    return ok;
}

bool locked_add_records(struct locked_map *locked, ratemap_error *error)
{
    struct stored_records size = locked_record_capacity(locked);

    return locked->region_view->records.current.header ||
           locked_extend(locked,
                         (struct region_settings){.max_records = size.max_records,
                                                  .max_auto_bans = size.max_auto_bans},
                         (struct plan){0}, error);
}
