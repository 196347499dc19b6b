/* A snapshot's routes and trusted proxies, read from its catalog. */
#pragma once

#include "config/route.h"
#include "region/format.h"

struct ratemap_route {
    struct route_block *_Atomic block; /* read under RCU; NULL while the route is removed */
    ratemap *map;
    ratemap_route *next;
    char name[RATEMAP_NAME_MAX + 1];
};

struct route_view {
    struct route route;
    ratemap_route *handle;
    struct route_block *block; /* NULL if the map has no region */
    ratemap_policy *policies[RATEMAP_ROUTE_POLICIES_MAX];
};

struct routing {
    struct networks proxies;
    struct route_view *routes;
    size_t count;
};

struct region_view;

/* The snapshot has its views. Call routing_free afterwards, also on failure. */
bool routing_prepare(ratemap *map, struct region_view *region_view, ratemap_error *error);
void routing_free(struct routing *routing);

/* NULL if the snapshot lacks the route. */
const struct route_view *routing_view_of(const struct routing *routing, const ratemap_route *route);

/* Counts a check that ended with this status, unless `route` is NULL. As for a policy's counters,
 * nothing is decided by it. */
void route_count(ratemap_route *route, int status);
