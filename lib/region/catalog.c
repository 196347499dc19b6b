#include "region/catalog.h"

#include <stdlib.h>
#include <string.h>

/* At its peak, a reconfiguration has two tables for each policy, and a second catalog instead of
 * the spare space. */
static uint64_t total_bytes(struct revision revision, bool at_peak)
{
    const struct catalog *catalog = revision.catalog;
    uint64_t bytes = sizeof(struct region_header) + mailbox_extent(catalog).bytes +
                     catalog->route_count * sizeof(struct route_block) +
                     catalog_extent(revision).bytes + revision_spare(revision).bytes;

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        bytes += block_extent(entry).bytes + table_extent(&entry->table).bytes +
                 table_extent(&entry->leases).bytes +
                 table_extent(at_peak ? &entry->table : &entry->previous).bytes;
    }
    FOR_EACH_EXTENSION (each, catalog) {
        bool is_previous = each->flags & EXTENSION_PREVIOUS;
        bool migrates = each->type == EXTENSION_RECORDS;
        bytes += each->extent.bytes * (at_peak && migrates ? (is_previous ? 0 : 2) : 1);
    }
    return bytes;
}

uint64_t revision_bytes(struct revision revision)
{
    return total_bytes(revision, false);
}

uint64_t revision_peak_bytes(struct revision revision)
{
    return total_bytes(revision, true);
}

static int compare_extents(const void *a, const void *b)
{
    uint64_t left = ((const struct extent *)a)->offset, right = ((const struct extent *)b)->offset;
    return (left > right) - (left < right);
}

struct extent *revision_extents(struct revision revision, size_t *count)
{
    uint64_t extensions_max = extensions_of(revision.catalog)->bytes / sizeof(struct extension);
    struct extent *extents =
        calloc(4 * revision.catalog->count + revision.catalog->route_count + extensions_max + 2,
               sizeof *extents);

    if (!extents)
        return NULL;
    *count = 0;
    for (uint64_t i = 0; i < revision.catalog->count; i++) {
        const struct catalog_entry *entry = &revision.catalog->entries[i];
        extents[(*count)++] = block_extent(entry);
        extents[(*count)++] = table_extent(&entry->table);
        if (entry->leases.offset != 0)
            extents[(*count)++] = table_extent(&entry->leases);
        if ((revision.generation & GENERATION_MIGRATING) && entry->previous.offset != 0)
            extents[(*count)++] = table_extent(&entry->previous);
    }
    for (uint32_t i = 0; i < revision.catalog->route_count; i++)
        extents[(*count)++] = route_extent(&catalog_routes(revision.catalog)[i]);
    if (revision.catalog->mailbox_offset != 0)
        extents[(*count)++] = mailbox_extent(revision.catalog);
    FOR_EACH_EXTENSION (each, revision.catalog) {
        if (each->extent.bytes > 0 &&
            ((revision.generation & GENERATION_MIGRATING) || !(each->flags & EXTENSION_PREVIOUS)))
            extents[(*count)++] = each->extent;
    }
    extents[(*count)++] = catalog_extent(revision);
    qsort(extents, *count, sizeof *extents, compare_extents);
    return extents;
}

struct policy entry_policy(const struct catalog *catalog, const struct catalog_entry *entry,
                           const struct stored_table *table)
{
    const struct ban_rule *ban = extension_payload(catalog, EXTENSION_BAN, entry, 0);
    const struct wait_rule *wait = extension_payload(catalog, EXTENSION_WAIT, entry, 0);
    const struct stored_fair_share *fair =
        extension_payload(catalog, EXTENSION_FAIR_SHARE, entry, 0);
    struct policy policy = {
        .algorithm = table->algorithm,
        .when_full = (enum when_full)entry->when_full,
        .limit = table->limit,
        .keys = table->keys,
        .dry_run = entry->flags & ENTRY_DRY_RUN,
        .record_keys = entry->flags & ENTRY_RECORD_KEYS,
        .sharing = table == &entry->leases ? entry->sharing : (struct sharing){0},
        .calendar = extension_payload(catalog, EXTENSION_CALENDAR, entry,
                                      table == &entry->previous ? EXTENSION_PREVIOUS : 0),
        .ban = ban ? *ban : (struct ban_rule){0},
        .wait = wait ? *wait : (struct wait_rule){0},
        .reserve_milli = fair ? fair->reserve_milli : 0,
    };
    memcpy(policy.name, entry->name, sizeof policy.name);
    return policy;
}

bool catalog_has_cluster(const struct catalog *catalog)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (sharing_is_cluster(&catalog->entries[i].sharing))
            return true;
    }
    return false;
}

uint64_t catalog_dynamic_count(const struct catalog *catalog)
{
    uint64_t count = 0;

    for (uint64_t i = 0; i < catalog->count; i++)
        count += entry_is_dynamic(&catalog->entries[i]);
    return count;
}

const struct catalog_entry *catalog_find(const struct catalog *catalog, const char *name)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (strcmp(catalog->entries[i].name, name) == 0)
            return &catalog->entries[i];
    }
    return NULL;
}
