#include "handle/routing.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "handle/map.h"
#include "handle/rcu.h"
#include "region/catalog_routes.h"
#include "region/file.h"

static ratemap_route *handle_for(ratemap *map, const char *name)
{
    ratemap_route *handle = map->route_handles;

    while (handle && strcmp(handle->name, name) != 0)
        handle = handle->next;
    if (handle || !(handle = malloc(sizeof *handle)))
        return handle;

    *handle = (ratemap_route){.map = map, .next = map->route_handles};
    memcpy(handle->name, name, sizeof handle->name);
    map->route_handles = handle;
    return handle;
}

/* The text has passed its checksum, so what the reader refuses is a later release's. */
static bool fail_unreadable(const ratemap *map, const char *what, ratemap_error *error)
{
    return error->code == RATEMAP_ERR_CONFIG && fail_newer(map->region.name, what, error);
}

static bool find_policies(const ratemap *map, const struct region_view *region_view,
                          struct route_view *view, ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;

    for (size_t i = 0; i < view->route.limit_count; i++) {
        const struct catalog_entry *entry = catalog_find(catalog, view->route.limits[i].policy);
        if (!entry)
            return fail_damaged(map->region.name, "has a route to an undefined policy", error);
        view->policies[i] = region_view->views[entry - catalog->entries].handle;
    }
    return true;
}

static bool prepare_route(ratemap *map, struct region_view *region_view,
                          const struct catalog_route *stored, struct route_view *view,
                          ratemap_error *error)
{
    const char *text = catalog_text(region_view->revision.catalog, stored->text_offset);
    struct source source = {stored->name, span_of(text), NULL, error};
    struct ini ini = ini_start(&source);

    if (!route_read(&ini, 1, &view->route))
        return fail_unreadable(map, "a route", error);
    if (!find_policies(map, region_view, view, error))
        return false;
    view->handle = handle_for(map, stored->name);
    if (!view->handle)
        return fail_out_of_memory(error);
    if (!map->region.header)
        return true;
    view->block = region_view_map(map, region_view, route_extent(stored), error);
    return view->block;
}

bool routing_prepare(ratemap *map, struct region_view *region_view, ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;
    struct routing *routing = &region_view->routing;
    struct span text = span_of(catalog_proxies(catalog));
    struct source source = {"", text, NULL, error};

    if (!entry_networks(&source, &(struct entry){"", text, text.length > 0}, &routing->proxies))
        return fail_unreadable(map, "a trusted proxy", error);
    if (catalog->route_count == 0)
        return true;

    routing->routes = calloc(catalog->route_count, sizeof *routing->routes);
    if (!routing->routes)
        return fail_out_of_memory(error);
    routing->count = catalog->route_count;
    for (size_t i = 0; i < routing->count; i++) {
        if (!prepare_route(map, region_view, &catalog_routes(catalog)[i], &routing->routes[i],
                           error))
            return false;
    }
    return true;
}

void routing_free(struct routing *routing)
{
    for (size_t i = 0; i < routing->count; i++)
        route_free(&routing->routes[i].route);
    free(routing->routes);
    free(routing->proxies.list);
}

const struct route_view *routing_view_of(const struct routing *routing, const ratemap_route *route)
{
    for (size_t i = 0; i < routing->count; i++) {
        if (routing->routes[i].handle == route)
            return &routing->routes[i];
    }
    return NULL;
}

void route_count(ratemap_route *route, int status)
{
    if (!route || (status != RATEMAP_OK && status != RATEMAP_DENIED))
        return;

    urcu_bp_read_lock();
    struct route_block *block = atomic_load(&route->block);
    if (block) {
        struct route_shard *shard = &block->shards[cpu_number() % COUNTER_SHARDS];
        shared_increment(status == RATEMAP_OK ? &shard->allowed : &shard->denied);
    }
    urcu_bp_read_unlock();
}
