/* The public calls that list and describe routes, and read the counters of HTTP requests. */
#include "base/sized_struct.h"
#include "config/summary.h"
#include "counters/counters.h"
#include "handle/map.h"
#include "handle/rcu.h"
#include "handle/request_terms.h"
#include "region/catalog_routes.h"

static ratemap_route *route_at(ratemap *map, size_t index, bool is_descriptor)
{
    if (!map)
        return NULL;

    const struct routing *routing = &map_read_lock(map)->routing;
    size_t first = is_descriptor ? routing->count : 0;
    size_t end = is_descriptor ? routing->total : routing->count;
    ratemap_route *route = index < end - first ? routing->routes[first + index].handle : NULL;
    urcu_bp_read_unlock();
    return route;
}

ratemap_route *ratemap_route_at(ratemap *map, size_t index)
{
    return route_at(map, index, false);
}

ratemap_route *ratemap_descriptor_section_at(ratemap *map, size_t index)
{
    return route_at(map, index, true);
}

const char *ratemap_route_name(const ratemap_route *route)
{
    return route ? route->name : NULL;
}

ratemap_route *ratemap_request_route(const ratemap_request *request)
{
    return request && !request_has_unknown_fields(request) && request_terms(request)
               ? request_terms(request)->route
               : NULL;
}

static uint64_t needs_of(const struct route *route)
{
    const struct settlement *settlement = &route->settlement;
    uint64_t needs = (route->body_types ? RATEMAP_ROUTE_NEEDS_BODY : 0U) |
                     (settlement->rule != STATUS_IGNORED ? RATEMAP_ROUTE_NEEDS_STATUS : 0U) |
                     (settlement->source == COST_RESPONSE_TIME ? RATEMAP_ROUTE_NEEDS_TIME : 0U) |
                     (settlement->source == COST_RESPONSE_HEADER ? RATEMAP_ROUTE_NEEDS_HEADER : 0U);

    return route->limit_count > 0 ? needs : 0;
}

static void describe(const struct region_view *region_view, const struct route_view *view,
                     ratemap_route_info *info)
{
    const struct catalog *catalog = region_view->revision.catalog;
    const struct catalog_route *stored =
        &catalog_routes(catalog)[view - region_view->routing.routes];
    ratemap_route_info whole = {.has_when = view->route.when.header.name[0] != '\0',
                                .needs = needs_of(&view->route)};

    memcpy(whole.cost_header, view->route.settlement.header, sizeof whole.cost_header);
    for (size_t i = 0; view->block && i < COUNTER_SHARDS; i++) {
        whole.allowed += shared_load(&view->block->shards[i].allowed);
        whole.denied += shared_load(&view->block->shards[i].denied);
        whole.key_fallbacks += shared_load(&view->block->shards[i].key_fallbacks);
        whole.response_fallbacks += shared_load(&view->block->shards[i].response_fallbacks);
    }
    summarize_lines(whole.summary, sizeof whole.summary,
                    catalog_text(catalog, stored->text_offset));
    sized_fill(info, &whole, sizeof whole);
}

int ratemap_route_describe(const ratemap_route *route, ratemap_route_info *info)
{
    ratemap_error error;

    if (!route || !sized_is_valid(info, ROUTE_INFO_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;
    if (!map_refresh(route->map, &error))
        return error.code;

    const struct region_view *region_view = map_read_lock(route->map);
    const struct route_view *view = routing_view_of(&region_view->routing, route);
    if (view)
        describe(region_view, view, info);
    urcu_bp_read_unlock();
    return view ? RATEMAP_OK : RATEMAP_ERR_REMOVED;
}

int ratemap_region_http_stats(ratemap *map, ratemap_http_stats *stats)
{
    ratemap_http_stats whole = {0};
    ratemap_error error;

    if (!sized_is_valid(stats, HTTP_STATS_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;
    if (!map_has_region(map, &error) || !map_refresh(map, &error))
        return error.code;
    http_counters_read(map->region.header, &whole);
    sized_fill(stats, &whole, sizeof whole);
    return RATEMAP_OK;
}
