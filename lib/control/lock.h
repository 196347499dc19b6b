/* Holding the region's lock. Only its holder changes the generation, so a region view that is
 * current here stays current, unless the region is destroyed. */
#pragma once

#include "handle/map.h"
#include "region/extension_plan.h"

/* Long enough for another process to migrate ten million keys. */
#define RECONFIGURE_TIMEOUT_NS (10 * NS_PER_SECOND)

/* Completes a reconfiguration, or a change of records whose process has died. Hold the lock. */
bool finish_changes(ratemap *map, ratemap_error *error);

struct locked_map {
    ratemap *map;
    int lock;
    struct region_view *region_view; /* pinned, with no migration */
};

/* Takes the lock in order to change records or add parts, and finishes any interrupted change. */
bool map_lock(ratemap *map, uint64_t timeout_ns, struct locked_map *locked, ratemap_error *error);
void map_unlock(const struct locked_map *locked);

/* The size that the record table has, or would get. */
struct stored_records locked_record_capacity(const struct locked_map *locked);

/* Makes the changes that `settings` and `plan` ask for, and keeps all else. The plan needs no
 * config. That replaces the region view. */
bool locked_extend(struct locked_map *locked, struct region_settings settings, struct plan plan,
                   ratemap_error *error);

/* The same, to add the record table if the region has none. */
bool locked_add_records(struct locked_map *locked, ratemap_error *error);

/* Fails if the catalog has a feature that this release could damage by changing the region. */
bool check_all_known(const ratemap *map, const struct catalog *catalog, ratemap_error *error);
