/* Reference-counted mappings of a region's blocks and tables. A mapping keeps its address while in
 * use, so reconfiguring one policy causes no page faults for the others. Not thread-safe. */
#pragma once

#include "region/region.h"

struct mapping {
    struct mapping *next;
    struct extent extent;
    void *address;
    size_t references;
};

/* Takes a reference, and maps the extent if it is not in `list`. Returns NULL on failure. */
struct mapping *mapping_acquire(struct mapping **list, const struct region *region,
                                struct extent extent, ratemap_error *error);

/* Drops a reference. If it is the last and `is_obsolete` is set, the hole is punched again: a check
 * that raced with the reconfiguration may have touched the extent and allocated pages. */
void mapping_release(struct mapping **list, const struct region *region, struct mapping *mapping,
                     bool is_obsolete);
