/* One generation of a region as a process sees it: the catalog, and a view of each policy. Apart
 * from `users` it never changes. The caller of each function here holds rcu_writer_lock.
 */
#pragma once

#include "engine/view.h"
#include "handle/routing.h"
#include "region/mapping.h"

struct region_view {
    struct revision revision;
    struct view *views; /* one for each entry, in order; then the previous, then the local ones */
    struct routing routing;
    struct mapping **mappings;
    size_t mapping_count;
    size_t users;
    struct region_view *next; /* among those that are waiting for their readers to finish */
};

/* Takes over the edition's catalog, and makes any handle that is missing. The result has one user.
 * Where the map has no region, its views have no tables and are never current. */
struct region_view *region_view_new(ratemap *map, struct revision revision, ratemap_error *error);

/* While it is being made: maps a part for as long as the snapshot lasts. */
void *region_view_map(ratemap *map, struct region_view *region_view, struct extent extent,
                      ratemap_error *error);

/* `is_obsolete` as for mapping_release. */
void region_view_release(ratemap *map, struct region_view *region_view, bool is_obsolete);
