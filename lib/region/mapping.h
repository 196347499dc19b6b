/* The blocks and tables that a process has mapped. One stays where it is for as long as it has a
 * user, so a change of one policy costs the others no page faults. The caller keeps threads apart.
 */
#pragma once

#include "region/region.h"

struct mapping {
    struct mapping *next;
    struct extent extent;
    void *address;
    size_t users;
};

/* Adds a user, mapping the extent if `list` lacks it. NULL on failure. */
struct mapping *mapping_acquire(struct mapping **list, const struct region *region,
                                struct extent extent, ratemap_error *error);

/* The last user says whether the region is done with the extent. If so it is made a hole once more:
 * a check that was overtaken by the change may have touched it since, and so brought pages back. */
void mapping_release(struct mapping **list, const struct region *region, struct mapping *mapping,
                     bool is_obsolete);
