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

void *snapshot_map(ratemap *map, struct snapshot *snapshot, struct extent extent,
                   ratemap_error *error)
{
    struct mapping *mapping = mapping_acquire(&map->mappings, &map->region, extent, error);

    if (!mapping)
        return NULL;
    snapshot->mappings[snapshot->mapping_count++] = mapping;
    return mapping->address;
}

static bool view_prepare(struct view *view, ratemap *map, struct snapshot *snapshot,
                         const struct catalog_entry *entry, const struct stored_table *table,
                         ratemap_error *error)
{
    static const shared_word never_current = GENERATION_DESTROYED;
    const struct region *region = &map->region;

    *view = (struct view){
        .decide = decider_for(table->algorithm),
        .live_generation = region->header ? &region->header->generation : &never_current,
        .generation = snapshot->edition.generation,
        .express_row = entry->previous.offset == 0 ? table->algorithm : EXPRESS_NONE,
        .algorithm = algorithms[table->algorithm],
        .handle = handle_for(map, entry->name),
        .policy = entry_policy(entry, table),
    };
    view->algorithm->prepare(&table->limit, &view->params);
    if (view->algorithm->permits)
        view->algorithm->permits->set_cells(&view->params, table->cells_per_slot);
    view->params.salt = table->offset;
    view->cost_of_one = cost_units(&view->params, THOUSAND);
    view->limit = report_amount(&view->params, view->params.capacity);
    if (!view->handle)
        return fail_out_of_memory(error);
    if (!region->header)
        return true;

    view->block = snapshot_map(map, snapshot, block_extent(entry), error);
    if (!view->block)
        return false;
    view->timeline = (struct timeline){&view->block->times, region->clock, region->is_named};
    if (table->offset == 0)
        return true;

    void *slots = snapshot_map(map, snapshot, table_extent(table), error);
    if (slots)
        view->table = table_at(slots, table->groups, table->cells_per_slot, view->block->tickets);
    return slots;
}

/* It is mapped for as long as the map lasts, so that a check may sleep on it. */
static bool map_exchange(ratemap *map, const struct catalog *catalog, ratemap_error *error)
{
    const struct region *region = &map->region;

    if (map->exchange_mapping || !region->header || catalog->exchange_offset == 0)
        return true;
    map->exchange_mapping =
        mapping_acquire(&map->mappings, region, exchange_extent(catalog), error);
    if (map->exchange_mapping)
        map->exchange = (struct exchange){map->exchange_mapping->address, &region->header->board,
                                          region->clock};
    return map->exchange_mapping;
}

static bool prepare_cluster(struct view *view, const struct view *local, ratemap *map,
                            struct snapshot *snapshot, const struct catalog_entry *entry,
                            ratemap_error *error)
{
    const struct catalog *catalog = snapshot->edition.catalog;

    if (!view_prepare(view, map, snapshot, entry, &entry->leases, error))
        return false;
    view->express_row = sharing_is_leased(&entry->sharing)
                            ? EXPRESS_LEASED + entry->leases.algorithm
                            : EXPRESS_NONE;
    view->local = local;
    view->exchange = &map->exchange;
    view->block_offset = entry->block_offset;
    view->timeout_ns = catalog->timeout_ns;
    view->quota = quota_of(&view->policy, catalog->hosts);
    return true;
}

static bool prepare_views(ratemap *map, struct snapshot *snapshot, ratemap_error *error)
{
    const struct catalog *catalog = snapshot->edition.catalog;

    snapshot->views = calloc(VIEWS_PER_POLICY * catalog->count, sizeof *snapshot->views);
    snapshot->mappings = calloc(MAPPINGS_PER_POLICY * catalog->count + catalog->route_count,
                                sizeof(struct mapping *));
    if (!snapshot->views || !snapshot->mappings)
        return fail_out_of_memory(error);

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        struct view *view = &snapshot->views[i], *previous = view + catalog->count;
        bool is_cluster = sharing_is_cluster(&entry->sharing);
        struct view *local = is_cluster ? previous + catalog->count : view;

        if (!view_prepare(local, map, snapshot, entry, &entry->table, error) ||
            (is_cluster && !prepare_cluster(view, local, map, snapshot, entry, error)))
            return false;
        if (entry->previous.offset == 0)
            continue;
        if (!view_prepare(previous, map, snapshot, entry, &entry->previous, error))
            return false;
        local->previous = previous;
    }
    return true;
}

struct snapshot *snapshot_make(ratemap *map, struct edition edition, ratemap_error *error)
{
    struct snapshot *snapshot = malloc(sizeof *snapshot);

    if (!snapshot) {
        free(edition.catalog);
        fail_out_of_memory(error);
        return NULL;
    }
    *snapshot = (struct snapshot){.edition = edition, .users = 1};
    if (map_exchange(map, edition.catalog, error) && prepare_views(map, snapshot, error) &&
        routing_prepare(map, snapshot, error))
        return snapshot;
    snapshot_release(map, snapshot, false);
    return NULL;
}

void snapshot_release(ratemap *map, struct snapshot *snapshot, bool is_obsolete)
{
    if (--snapshot->users > 0)
        return;
    for (size_t i = 0; i < snapshot->mapping_count; i++)
        mapping_release(&map->mappings, &map->region, snapshot->mappings[i], is_obsolete);
    routing_free(&snapshot->routing);
    free(snapshot->mappings);
    free(snapshot->views);
    free(snapshot->edition.catalog);
    free(snapshot);
}
