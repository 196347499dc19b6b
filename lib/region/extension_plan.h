/* Computing the extensions that a policy file requires. */
#pragma once

#include "region/catalog.h"

struct plan {
    const struct config *config;
    bool removes_missing; /* remove whatever the config does not mention, but dynamic policies */

    /* Optional, one per live entry: true if no key uses the extra cells left by a higher limit. */
    const bool *may_trim;
    bool adds_nothing_optional; /* to a region of release 1.0 */

    /* Optional: dynamic policies that are not live yet, and a flag for each live entry. */
    const struct policy *added;
    size_t added_count;
    const bool *is_removed;
};

/* Appends `bytes` to the layout, and returns their offset. */
static inline uint64_t allocate_offset(uint64_t *end, uint64_t bytes)
{
    *end += bytes;
    return *end - bytes;
}

/* Appends the extensions to `next`, which is otherwise complete, and whose first entries are the
 * config's and last are the added ones. Returns the reallocated catalog. If memory runs out, it
 * frees `next` and returns NULL. */
struct catalog *plan_extensions(struct catalog *next, const struct catalog *live, struct plan plan,
                                uint64_t *end);

/* Compares two catalogs with the same policies. Adding an optional extension is no difference, so
 * that opening a region of release 1.0 leaves it alone. */
bool extensions_differ(const struct catalog *live, const struct catalog *next);

bool adds_optional_extension(const struct catalog *live, const struct catalog *next);

/* Whether a policy gives permits, so that the catalog needs a table of their owners. */
bool catalog_issues_permits(const struct catalog *catalog);
