/* A dynamic policy is added as in any reconfiguration, under the region's lock. If there is no room
 * for it, those that hold no key and no record are removed first. A check that races with that may
 * lose its charge, as after an eviction. */
#include "admin/define.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/count_keys.h"

static bool has_record(const struct view *view)
{
    const struct record_table *table = &view->records->current;
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; table->header && record_next(table, &at, &ref, &data);) {
        if (data.policy == policy_id(view->salt))
            return true;
    }
    return false;
}

static bool is_unused(const struct view *view)
{
    uint64_t keys;

    return count_live_keys(view, &keys) && keys == 0 && !has_record(view);
}

/* Finding the unused policies reads every table, so a full region is not searched again for a
 * second. */
static bool make_room(const struct locked_map *locked, bool *is_removed, ratemap_error *error)
{
    const struct catalog *live = locked->region_view->revision.catalog;
    uint64_t max = catalog_dynamic_settings(live).max_policies, count = catalog_dynamic_count(live);

    if (count >= max && clock_steady(0) >= locked->map->next_search_ns) {
        for (uint64_t i = 0; i < live->count; i++) {
            is_removed[i] =
                entry_is_dynamic(&live->entries[i]) && is_unused(&locked->region_view->views[i]);
            count -= is_removed[i];
        }
        locked->map->next_search_ns = count < max ? 0 : clock_steady(NS_PER_SECOND);
    }
    return count < max || fail(error, RATEMAP_ERR_FULL,
                               "region %s has %" PRIu64 " dynamic policies, all in use; raise "
                               "max_dynamic_policies, or use fewer different limits",
                               format_path(locked->map->region.name).text, count);
}

static bool add_policy(ratemap *map, const struct policy *policy, ratemap_error *error)
{
    bool is_removed[POLICIES_MAX] = {false};
    struct plan plan = {.added = policy, .added_count = 1, .is_removed = is_removed};
    struct locked_map locked;

    if (!map_lock(map, RECONFIGURE_TIMEOUT_NS, &locked, error))
        return false;

    bool ok = catalog_find(locked.region_view->revision.catalog, policy->name) ||
              (make_room(&locked, is_removed, error) &&
               locked_extend(&locked, (struct region_settings){0}, plan, error));
    map_unlock(&locked);
    return ok;
}

ratemap_policy *define_policy(ratemap *map, struct span definition, ratemap_error *error)
{
    struct policy policy;

    if (!map_has_region(map, error) || !map_refresh(map, error))
        return NULL;

    ratemap_policy *handle = definitions_find(&map->definitions, definition);
    if (handle || !read_definition(definition, &policy, error))
        return handle;

    /* Another process may remove the new policy at once, since it has no keys yet. */
    while (!(handle = ratemap_find(map, policy.name)) && add_policy(map, &policy, error) &&
           map_refresh(map, error))
        continue;
    free((void *)policy.calendar);
    if (handle)
        definitions_add(&map->definitions, definition, handle);
    return handle;
}

ratemap_policy *ratemap_define(ratemap *map, const char *definition, ratemap_error *error)
{
    ratemap_error ignored;

    error = error ? error : &ignored;
    *error = (ratemap_error){0};
    return define_policy(map, span_of(definition ? definition : ""), error);
}

bool define_all_of(struct locked_map *locked, const struct catalog *other, ratemap_error *error)
{
    if (catalog_dynamic_count(other) == 0)
        return true;

    struct policy *policies = calloc(other->count, sizeof *policies);
    struct plan plan = {.added = policies};
    struct region_settings settings = {.dynamic = catalog_dynamic_settings(other)};

    if (!policies)
        return fail_out_of_memory(error);
    for (uint64_t i = 0; i < other->count; i++) {
        if (entry_is_dynamic(&other->entries[i]))
            policies[plan.added_count++] = entry_configured_policy(other, &other->entries[i]);
    }
    settings.dynamic = dynamic_settings_over(locked->map->config.region.dynamic, settings.dynamic);

    bool ok = locked_extend(locked, settings, plan, error);
    free(policies);
    return ok;
}
