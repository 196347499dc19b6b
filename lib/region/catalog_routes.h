/* The end of a catalog: its routes, and the texts of those and of `trusted_proxies`. */
#pragma once

#include "region/catalog.h"

/* Escapes and spaces can make a stored text a few times as long as the file's. */
#define CATALOG_TEXT_BYTES_MAX (8 * SOURCE_BYTES_MAX)

static inline const struct catalog_route *catalog_routes(const struct catalog *catalog)
{
    return (const struct catalog_route *)&catalog->entries[catalog->count];
}

static inline const char *catalog_text(const struct catalog *catalog, uint32_t offset)
{
    return (const char *)&catalog_routes(catalog)[catalog->route_count] + offset;
}

static inline const char *catalog_proxies(const struct catalog *catalog)
{
    return catalog->text_bytes > 0 ? catalog_text(catalog, 0) : "";
}

static inline struct extent route_extent(const struct catalog_route *route)
{
    return (struct extent){route->block_offset, sizeof(struct route_block)};
}

/* NULL if there is none. */
const struct catalog_route *catalog_find_route(const struct catalog *catalog, const char *name);

/* Whether the names and texts are whole. What the texts say is for their reader to judge. */
bool catalog_routes_are_valid(const struct catalog *catalog);

/* Adds this part to a catalog whose entries are complete. Returns the larger catalog; or frees it,
 * and returns NULL, for want of memory. New blocks are laid out from `end` on. */
struct catalog *plan_routes(struct catalog *next, const struct catalog *live,
                            const struct config *config, bool removes, uint64_t *end);

bool catalog_routes_differ(const struct catalog *a, const struct catalog *b);
