/* The catalog: a region's list of policies and routes, and where their state is in the file. */
#pragma once

#include "config/config.h"
#include "region/extensions.h"
#include "region/space.h"

/* A heap copy of a catalog, which its owner frees, and the generation that points to it. Entries
 * have a `previous` table only if the generation has GENERATION_MIGRATING. */
struct revision {
    uint64_t generation;
    struct catalog *catalog;
};

static inline uint64_t whole_pages(uint64_t bytes)
{
    return divide_up(bytes, REGION_PAGE_BYTES) * REGION_PAGE_BYTES;
}

/* Whether the extent is page-aligned, starts after the header and ends by `end`. */
static inline bool extent_lies_before(struct extent extent, uint64_t end)
{
    return extent.offset % REGION_PAGE_BYTES == 0 && extent.offset > 0 && extent.offset <= end &&
           extent.bytes <= end - extent.offset;
}

static inline struct extent catalog_extent(struct revision revision)
{
    return (struct extent){revision.generation & ~GENERATION_MIGRATING,
                           whole_pages(catalog_stored_bytes(revision.catalog))};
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

/* Empty if there is no mailbox. */
static inline struct extent mailbox_extent(const struct catalog *catalog)
{
    return (struct extent){catalog->mailbox_offset,
                           catalog->mailbox_offset ? sizeof(struct mailbox_area) : 0};
}

/* The table that holds the policy as configured, rather than this host's share of it. */
static inline const struct stored_table *entry_configured_table(const struct catalog_entry *entry)
{
    return sharing_is_cluster(&entry->sharing) ? &entry->leases : &entry->table;
}

/* The end of the file in use. A catalog comes after everything that it refers to. */
static inline uint64_t revision_end(struct revision revision)
{
    return catalog_extent(revision).offset + catalog_extent(revision).bytes;
}

/* Space that is kept at the end of the file for the next catalog, so that a change that adds no
 * part, such as removing a policy, works on a full file system. A region is valid without it. */
static inline struct extent revision_spare(struct revision revision)
{
    return (struct extent){revision_end(revision), catalog_extent(revision).bytes};
}

/* The range that `next` appends to the file. */
static inline struct extent revision_growth(struct revision live, struct revision next)
{
    return (struct extent){revision_end(live), revision_end(next) - revision_end(live)};
}

/* The region's size: its header, the catalog, all that it refers to, and the spare space. */
uint64_t revision_bytes(struct revision revision);

/* Its largest size during a reconfiguration. */
uint64_t revision_peak_bytes(struct revision revision);

/* The catalog's extent and all that it refers to, by offset. The caller frees the array. Returns
 * NULL if memory runs out. */
struct extent *revision_extents(struct revision revision, size_t *count);

/* The policy that `table`, one of the entry's tables, was created for. */
struct policy entry_policy(const struct catalog *catalog, const struct catalog_entry *entry,
                           const struct stored_table *table);

static inline struct policy entry_configured_policy(const struct catalog *catalog,
                                                    const struct catalog_entry *entry)
{
    return entry_policy(catalog, entry, entry_configured_table(entry));
}

bool catalog_has_cluster(const struct catalog *catalog);

static inline bool entry_is_dynamic(const struct catalog_entry *entry)
{
    return is_dynamic_name(span_of(entry->name));
}

uint64_t catalog_dynamic_count(const struct catalog *catalog);

/* Returns NULL if no policy has that name. */
const struct catalog_entry *catalog_find(const struct catalog *catalog, const char *name);
