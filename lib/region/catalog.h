/* The list of a region's policies and of where their state lies. */
#pragma once

#include "config/config.h"
#include "region/catalog_routes.h"
#include "region/space.h"

/* A private copy of a catalog, for its owner to free, and the generation that names it. No entry
 * has a previous table unless that generation is moving. */
struct revision {
    uint64_t generation;
    struct catalog *catalog;
};

static inline uint64_t catalog_bytes(const struct catalog *catalog)
{
    return sizeof *catalog + catalog->count * sizeof(struct catalog_entry) +
           catalog->route_count * sizeof(struct catalog_route) + catalog->text_bytes;
}

static inline uint64_t whole_pages(uint64_t bytes)
{
    return divide_up(bytes, REGION_PAGE_BYTES) * REGION_PAGE_BYTES;
}

/* Also that it starts on a page after the header. */
static inline bool extent_lies_before(struct extent extent, uint64_t end)
{
    return extent.offset % REGION_PAGE_BYTES == 0 && extent.offset > 0 && extent.offset <= end &&
           extent.bytes <= end - extent.offset;
}

static inline struct extent catalog_extent(struct revision revision)
{
    return (struct extent){revision.generation & ~GENERATION_MOVING,
                           whole_pages(catalog_bytes(revision.catalog))};
}

static inline struct extent block_extent(const struct catalog_entry *entry)
{
    return (struct extent){entry->block_offset, sizeof(struct policy_block)};
}

/* Empty if there is no table. */
static inline struct extent table_extent(const struct stored_table *table)
{
    return (struct extent){table->offset,
                           whole_pages(table_bytes(table->groups, table->cells_per_slot))};
}

/* Empty if there is none. */
static inline struct extent mailbox_extent(const struct catalog *catalog)
{
    return (struct extent){catalog->mailbox_offset,
                           catalog->mailbox_offset ? sizeof(struct mailbox_area) : 0};
}

/* The table that has the policy as its file stated it. */
static inline const struct stored_table *entry_configured_table(const struct catalog_entry *entry)
{
    return sharing_is_cluster(&entry->sharing) ? &entry->leases : &entry->table;
}

/* Everything that a catalog names lies before it. */
static inline uint64_t revision_end(struct revision revision)
{
    return catalog_extent(revision).offset + catalog_extent(revision).bytes;
}

/* What `next` appends to the file. */
static inline struct extent revision_growth(struct revision live, struct revision next)
{
    return (struct extent){revision_end(live), revision_end(next) - revision_end(live)};
}

/* The memory that a region takes: its header, the catalog and all that this names. */
uint64_t revision_bytes(struct revision revision);

/* The same with a second catalog, and a second table for each policy. */
uint64_t revision_peak_bytes(struct revision revision);

/* The catalog and all that it names, in the file's order, for the caller to free; or NULL. */
struct extent *revision_extents(struct revision revision, size_t *count);

/* The policy whose states one of the entry's tables holds. */
struct policy entry_policy(const struct catalog_entry *entry, const struct stored_table *table);

bool catalog_has_cluster(const struct catalog *catalog);

/* NULL if there is none. */
const struct catalog_entry *catalog_find(const struct catalog *catalog, const char *name);
