/* Accessors for what follows a catalog's entries: the routes, their texts and `trusted_proxies`. */
#pragma once

#include <string.h>

#include "region/extent.h"
#include "region/format.h"

static inline const struct catalog_route *catalog_routes(const struct catalog *catalog)
{
    return (const void *)(catalog->entries + catalog->count);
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

/* Returns NULL if no route of that kind has the name. */
static inline const struct catalog_route *catalog_find_route(const struct catalog *catalog,
                                                             const char *name, bool is_descriptor)
{
    const struct catalog_route *routes = catalog_routes(catalog);

    for (uint32_t i = 0; i < catalog->route_count; i++) {
        if (strcmp(routes[i].name, name) == 0 && routes[i].is_descriptor == is_descriptor)
            return &routes[i];
    }
    return NULL;
}
