/* A catalog's extensions. In memory, every catalog is followed by a list of them. */
#pragma once

#include "region/capacity_format.h"
#include "region/catalog_routes.h"
#include "region/record_format.h"

/* The part that release 1.0 knows, and that the catalog's checksum covers. */
static inline uint64_t catalog_bytes(const struct catalog *catalog)
{
    return sizeof *catalog + catalog->count * sizeof(struct catalog_entry) +
           catalog->route_count * sizeof(struct catalog_route) + catalog->text_bytes;
}

static inline uint64_t extensions_offset(const struct catalog *catalog)
{
    return divide_up(catalog_bytes(catalog), sizeof(uint64_t)) * sizeof(uint64_t);
}

static inline struct extension_list *extensions_of(const struct catalog *catalog)
{
    return (void *)((char *)catalog + extensions_offset(catalog));
}

/* An empty list is not stored. */
static inline uint64_t catalog_stored_bytes(const struct catalog *catalog)
{
    uint64_t bytes = extensions_of(catalog)->bytes;

    return bytes ? extensions_offset(catalog) + sizeof(struct extension_list) + bytes
                 : catalog_bytes(catalog);
}

/* Pass NULL for the first. Returns NULL after the last. */
const struct extension *extension_next(const struct catalog *catalog,
                                       const struct extension *extension);

#define FOR_EACH_EXTENSION(each, catalog)                                                          \
    for (const struct extension *(each) = NULL; ((each) = extension_next(catalog, each));)

/* `entry` is NULL for the whole region, and `flags` is 0 or EXTENSION_PREVIOUS. */
const struct extension *extension_find(const struct catalog *catalog, enum extension_type type,
                                       const struct catalog_entry *entry, unsigned flags);

/* The same, but returns only the payload. */
const void *extension_payload(const struct catalog *catalog, enum extension_type type,
                              const struct catalog_entry *entry, unsigned flags);

static inline const struct http_options *catalog_http_options(const struct catalog *catalog)
{
    const struct http_options *stored = extension_payload(catalog, EXTENSION_HTTP, NULL, 0);

    return stored ? stored : &default_http_options;
}

static inline struct dynamic_settings catalog_dynamic_settings(const struct catalog *catalog)
{
    const struct dynamic_settings *stored = extension_payload(catalog, EXTENSION_DYNAMIC, NULL, 0);

    return stored ? *stored : (struct dynamic_settings){0, DEFAULT_MAX_DYNAMIC_POLICIES};
}

/* The first one that this release does not know and must not drop, or NULL. */
const struct extension *extension_find_unknown(const struct catalog *catalog);

/* Appends an empty list to a heap catalog. These two free it and return NULL if memory runs out,
 * and pass on a NULL catalog. */
struct catalog *extensions_start(struct catalog *catalog);
struct catalog *extension_add(struct catalog *catalog, struct extension header, const void *payload,
                              size_t payload_bytes);

void extensions_drop_previous(struct catalog *catalog);

/* Whether each one lies within the list, which the calls above assume. */
bool extensions_are_well_formed(const struct catalog *catalog);

static inline uint64_t denial_log_bytes(uint64_t entries)
{
    return entries ? sizeof(struct denial_area) + entries * sizeof(struct denial_entry) : 0;
}
