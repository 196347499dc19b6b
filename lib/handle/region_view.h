/* One generation of a region as a process sees it: the catalog, and a view of each policy and
 * route. Only `users` and `next` change after it is created.
 */
#pragma once

#include "config/pattern_index.h"
#include "config/route.h"
#include "handle/handles.h"
#include "region/mapping.h"

/* The parts of a map that all its region views share. */
struct view_context {
    const struct region *region;
    struct mapping **mappings;
    struct handles *handles;
    const struct mailbox *mailbox;
};

struct route_view {
    struct route route;
    ratemap_route *handle;
    const struct route_terms *terms;
    double cost;    /* `route.cost_milli` in tokens, which saves a division per request */
    uint32_t flags; /* that the route adds to its requests */
    struct route_block *block; /* NULL if the map has no region */
    ratemap_policy *policies[RATEMAP_ROUTE_POLICIES_MAX];
};

struct routing {
    struct networks proxies;
    const struct http_options *options; /* in the catalog */
    struct route_view *routes;
    size_t count; /* of those for HTTP requests */
    size_t total; /* with the descriptors, which follow them */
    struct pattern_index index;
};

static_assert(ROUTES_MAX <= INDEXED_PATTERNS_MAX, "the index cannot number every route");

struct region_view {
    struct revision revision;
    struct view *views; /* one per catalog entry, then their previous views, then the local ones */
    struct calendar_cache *calendars; /* one per view */
    struct routing routing;
    struct records records;
    struct denial_log denial_log;
    struct owner_table owners;
    struct view_context context;
    struct mapping **mappings;
    size_t mapping_count;
    size_t users;
    struct region_view *next; /* in the map's list of retired views */
};

/* Takes ownership of the catalog, and creates any missing handles. The result has one user. If the
 * map has no region, the views have no tables and are never current. Hold rcu_writer_lock. */
struct region_view *region_view_new(struct view_context context, struct revision revision,
                                    ratemap_error *error);

/* Drops one user. `is_obsolete` is passed to mapping_release. Hold rcu_writer_lock. */
void region_view_release(struct region_view *region_view, bool is_obsolete);

/* These return NULL if this generation does not have the policy or route. */
const struct view *region_view_find(const struct region_view *region_view,
                                    const ratemap_policy *policy);
const struct view *region_view_find_id(const struct region_view *region_view, uint32_t id);
const struct route_view *routing_view_of(const struct routing *routing, const ratemap_route *route);
