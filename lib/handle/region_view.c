#include "handle/region_view.h"

#include <stdlib.h>
#include <string.h>

#include "algorithm/cost.h"
#include "algorithm/registry.h"
#include "base/error.h"
#include "engine/decide.h"
#include "engine/fill_decision.h"
#include "handle/map.h"

/* A block and a table for each of its views. */
#define VIEWS_PER_POLICY    3
#define MAPPINGS_PER_POLICY (UINT64_C(2) * VIEWS_PER_POLICY)

static ratemap_policy *handle_for(ratemap *map, const char *name)
{
    ratemap_policy *handle = map->handles;

    while (handle && strcmp(handle->name, name) != 0)
        handle = handle->next;
    if (handle || !(handle = malloc(sizeof *handle)))
        return handle;

    *handle = (ratemap_policy){.map = map, .next = map->handles};
    memcpy(handle->name, name, sizeof handle->name);
    map->handles = handle;
    return handle;
}

void *region_view_map(ratemap *map, struct region_view *region_view, struct extent extent,
                      ratemap_error *error)
{
    struct mapping *mapping = mapping_acquire(&map->mappings, &map->region, extent, error);

    if (!mapping)
        return NULL;
    region_view->mappings[region_view->mapping_count++] = mapping;
    return mapping->address;
}

static bool view_prepare(struct view *view, ratemap *map, struct region_view *region_view,
                         const struct catalog_entry *entry, const struct stored_table *table,
                         ratemap_error *error)
{
    static const shared_word never_current = GENERATION_DESTROYED;
    const struct region *region = &map->region;

    *view = (struct view){
        .decide = decider_for(table->algorithm),
        .live_generation = region->header ? &region->header->generation : &never_current,
        .generation = region_view->revision.generation,
        .fast_path_row = entry->previous.offset == 0 ? table->algorithm : FAST_PATH_NONE,
        .algorithm = algorithms[table->algorithm],
        .handle = handle_for(map, entry->name),
        .policy = entry_policy(entry, table),
    };
    view->algorithm->prepare(&table->limit, &view->params);
    if (view->algorithm->permits)
        view->algorithm->permits->set_cells(&view->params, table->cells_per_slot);
    view->params.salt = table->offset;
    view->cost_of_one = cost_units(&view->params, THOUSAND);
    view->limit = units_to_tokens(&view->params, view->params.capacity);
    if (!view->handle)
        return fail_out_of_memory(error);
    if (!region->header)
        return true;

    view->block = region_view_map(map, region_view, block_extent(entry), error);
    if (!view->block)
        return false;
    view->policy_clock =
        (struct policy_clock){&view->block->times, region->clock, region->is_named};
    if (table->offset == 0)
        return true;

    void *slots = region_view_map(map, region_view, table_extent(table), error);
    if (slots)
        view->table =
            table_at(slots, table->groups, table->cells_per_slot, view->block->claim_counters);
    return slots;
}

/* It is mapped for as long as the map lasts, so that a check may sleep on it. */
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

static bool prepare_cluster(struct view *view, const struct view *local, ratemap *map,
                            struct region_view *region_view, const struct catalog_entry *entry,
                            ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;

    if (!view_prepare(view, map, region_view, entry, &entry->leases, error))
        return false;
    view->fast_path_row = sharing_is_leased(&entry->sharing)
                              ? FAST_PATH_LEASED + entry->leases.algorithm
                              : FAST_PATH_NONE;
    view->local = local;
    view->mailbox = &map->mailbox;
    view->block_offset = entry->block_offset;
    view->timeout_ns = catalog->timeout_ns;
    view->quota = quota_of(&view->policy, catalog->hosts);
    return true;
}

static bool prepare_views(ratemap *map, struct region_view *region_view, ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;

    region_view->views = calloc(VIEWS_PER_POLICY * catalog->count, sizeof *region_view->views);
    region_view->mappings = calloc(MAPPINGS_PER_POLICY * catalog->count + catalog->route_count,
                                   sizeof(struct mapping *));
    if (!region_view->views || !region_view->mappings)
        return fail_out_of_memory(error);

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        struct view *view = &region_view->views[i], *previous = view + catalog->count;
        bool is_cluster = sharing_is_cluster(&entry->sharing);
        struct view *local = is_cluster ? previous + catalog->count : view;

        if (!view_prepare(local, map, region_view, entry, &entry->table, error) ||
            (is_cluster && !prepare_cluster(view, local, map, region_view, entry, error)))
            return false;
        if (entry->previous.offset == 0)
            continue;
        if (!view_prepare(previous, map, region_view, entry, &entry->previous, error))
            return false;
        local->previous = previous;
    }
    return true;
}

struct region_view *region_view_new(ratemap *map, struct revision revision, ratemap_error *error)
{
    struct region_view *region_view = malloc(sizeof *region_view);

    if (!region_view) {
        free(revision.catalog);
        fail_out_of_memory(error);
        return NULL;
    }
    *region_view = (struct region_view){.revision = revision, .users = 1};
    if (map_mailbox(map, revision.catalog, error) && prepare_views(map, region_view, error) &&
        routing_prepare(map, region_view, error))
        return region_view;
    region_view_release(map, region_view, false);
    return NULL;
}

void region_view_release(ratemap *map, struct region_view *region_view, bool is_obsolete)
{
    if (--region_view->users > 0)
        return;
    for (size_t i = 0; i < region_view->mapping_count; i++)
        mapping_release(&map->mappings, &map->region, region_view->mappings[i], is_obsolete);
    routing_free(&region_view->routing);
    free(region_view->mappings);
    free(region_view->views);
    free(region_view->revision.catalog);
    free(region_view);
}
