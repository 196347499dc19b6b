/* A catalog is whole before the generation names it, and becomes a hole only after the generation
 * has moved on. So a copy is good if the generation was the same before and after it was read. The
 * system call that reads it keeps the two loads on either side.
 */
#include "region/catalog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "algorithm/registry.h"
#include "base/error.h"
#include "policy/route.h"
#include "region/file.h"
#include "region/routes.h"

/* Those that a move does not double. */
static uint64_t lasting_bytes(const struct catalog *catalog)
{
    return sizeof(struct region_header) + exchange_extent(catalog).bytes +
           catalog->route_count * sizeof(struct route_block);
}

uint64_t edition_bytes(struct edition edition)
{
    uint64_t bytes = lasting_bytes(edition.catalog) + catalog_extent(edition).bytes;

    for (uint64_t i = 0; i < edition.catalog->count; i++) {
        const struct catalog_entry *entry = &edition.catalog->entries[i];
        bytes += block_extent(entry).bytes + table_extent(&entry->table).bytes +
                 table_extent(&entry->leases).bytes + table_extent(&entry->previous).bytes;
    }
    return bytes;
}

uint64_t edition_peak_bytes(struct edition edition)
{
    uint64_t bytes = lasting_bytes(edition.catalog) + 2 * catalog_extent(edition).bytes;

    for (uint64_t i = 0; i < edition.catalog->count; i++) {
        const struct catalog_entry *entry = &edition.catalog->entries[i];
        bytes += block_extent(entry).bytes + 2 * table_extent(&entry->table).bytes +
                 table_extent(&entry->leases).bytes;
    }
    return bytes;
}

static int compare_extents(const void *a, const void *b)
{
    uint64_t left = ((const struct extent *)a)->offset, right = ((const struct extent *)b)->offset;
    return (left > right) - (left < right);
}

struct extent *edition_extents(struct edition edition, size_t *count)
{
    struct extent *extents =
        calloc(4 * edition.catalog->count + edition.catalog->route_count + 2, sizeof *extents);

    if (!extents)
        return NULL;
    *count = 0;
    for (uint64_t i = 0; i < edition.catalog->count; i++) {
        const struct catalog_entry *entry = &edition.catalog->entries[i];
        extents[(*count)++] = block_extent(entry);
        extents[(*count)++] = table_extent(&entry->table);
        if (entry->leases.offset != 0)
            extents[(*count)++] = table_extent(&entry->leases);
        if ((edition.generation & GENERATION_MOVING) && entry->previous.offset != 0)
            extents[(*count)++] = table_extent(&entry->previous);
    }
    for (uint32_t i = 0; i < edition.catalog->route_count; i++)
        extents[(*count)++] = route_extent(&catalog_routes(edition.catalog)[i]);
    if (edition.catalog->exchange_offset != 0)
        extents[(*count)++] = exchange_extent(edition.catalog);
    extents[(*count)++] = catalog_extent(edition);
    qsort(extents, *count, sizeof *extents, compare_extents);
    return extents;
}

struct policy entry_policy(const struct catalog_entry *entry, const struct stored_table *table)
{
    struct policy policy = {
        .algorithm = table->algorithm,
        .when_full = (enum when_full)entry->when_full,
        .limit = table->limit,
        .keys = table->keys,
        .dry_run = entry->flags & ENTRY_DRY_RUN,
        .record_keys = entry->flags & ENTRY_RECORD_KEYS,
        .sharing = table == &entry->leases ? entry->sharing : (struct sharing){0},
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

const struct catalog_entry *catalog_find(const struct catalog *catalog, const char *name)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (strcmp(catalog->entries[i].name, name) == 0)
            return &catalog->entries[i];
    }
    return NULL;
}

static uint64_t catalog_checksum(const struct catalog *catalog)
{
    return hash_checksum((const char *)catalog + sizeof catalog->checksum,
                         catalog_bytes(catalog) - sizeof catalog->checksum);
}

bool catalog_store(int fd, struct edition edition, const char *path, ratemap_error *error)
{
    uint64_t bytes = catalog_bytes(edition.catalog);

    edition.catalog->checksum = catalog_checksum(edition.catalog);
    return pwrite(fd, edition.catalog, bytes, (off_t)catalog_extent(edition).offset) ==
               (ssize_t)bytes ||
           fail_errno(error, "write region", path);
}

static bool lies_before(struct extent extent, uint64_t end)
{
    return extent.offset % REGION_PAGE_BYTES == 0 && extent.offset > 0 && extent.offset <= end &&
           extent.bytes <= end - extent.offset;
}

static bool has_room_before(const struct stored_table *table, uint64_t end)
{
    return table->groups >= 2 && table->groups <= UINT32_MAX &&
           lies_before(table_extent(table), end);
}

static bool table_is_valid(const struct catalog_entry *entry, const struct stored_table *table,
                           uint64_t end)
{
    struct policy policy = entry_policy(entry, table);

    if (!policy_is_valid(&policy))
        return false;

    const struct algorithm *algorithm = algorithms[policy.algorithm];
    struct limit largest = {algorithm->count_max * MILLION, NS_PER_DAY, THOUSAND, 0};
    uint64_t cells_min = cells_needed(algorithm, &policy.limit);
    uint64_t cells_max = algorithm->permits ? cells_needed(algorithm, &largest) : cells_min;

    return table->cells_per_slot >= cells_min && table->cells_per_slot <= cells_max &&
           (!algorithm->permits || table->cells_per_slot % WORDS_PER_SEAT == 0) &&
           has_room_before(table, end);
}

static bool leases_are_valid(const struct catalog_entry *entry, uint64_t end)
{
    const struct stored_table *leases = &entry->leases;
    struct policy policy = entry_policy(entry, leases);

    if (sharing_is_cluster(&entry->sharing) && !policy_is_valid(&policy))
        return false;
    if (!sharing_is_leased(&entry->sharing))
        return leases->offset == 0 && leases->groups == 0;
    return leases->cells_per_slot == LEASE_RECORD_WORDS && has_room_before(leases, end);
}

static bool redis_is_valid(const struct catalog *catalog, uint64_t end)
{
    if (catalog->exchange_offset != 0 && !lies_before(exchange_extent(catalog), end))
        return false;
    return !catalog_has_cluster(catalog) || (catalog->exchange_offset != 0 && catalog->hosts >= 1 &&
                                             catalog->timeout_ns >= REDIS_TIMEOUT_MIN_NS &&
                                             catalog->timeout_ns <= REDIS_TIMEOUT_MAX_NS);
}

static bool edition_is_valid(struct edition edition)
{
    const struct catalog *catalog = edition.catalog;
    uint64_t end = catalog_extent(edition).offset;

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        if (!lies_before(block_extent(entry), end) || !table_is_valid(entry, &entry->table, end) ||
            (entry->previous.offset != 0 && !table_is_valid(entry, &entry->previous, end)) ||
            !leases_are_valid(entry, end) || catalog_find(catalog, entry->name) != entry)
            return false;
    }
    for (uint32_t i = 0; i < catalog->route_count; i++) {
        if (!lies_before(route_extent(&catalog_routes(catalog)[i]), end))
            return false;
    }
    return catalog_routes_are_valid(catalog) && catalog->headers < COUNT_OF(header_set_names) &&
           catalog->ipv6_prefix <= 128 && catalog->clock < COUNT_OF(clock_choice_names) &&
           redis_is_valid(catalog, end);
}

static bool accept_entries(struct edition edition, const struct catalog *front)
{
    struct catalog *catalog = edition.catalog;

    if (memcmp(catalog, front, sizeof *front) != 0 ||
        catalog->checksum != catalog_checksum(catalog))
        return false;
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (!(edition.generation & GENERATION_MOVING) || catalog->entries[i].previous.offset == 0)
            catalog->entries[i].previous = (struct stored_table){0};
    }
    return edition_is_valid(edition);
}

/* Where two parts shared a word, a call could undo its own work for ever. */
static bool check_parts_are_apart(struct edition edition, const char *path, ratemap_error *error)
{
    size_t count, apart = 1;
    struct extent *parts = edition_extents(edition, &count);

    if (!parts)
        return fail_out_of_memory(error);
    while (apart < count && lies_before(parts[apart - 1], parts[apart].offset))
        apart++;
    free(parts);
    return apart == count || fail_damaged(path, "has a damaged catalog", error);
}

static bool read_edition(int fd, const char *path, struct edition *edition, ratemap_error *error)
{
    uint64_t offset = edition->generation & ~GENERATION_MOVING;
    struct catalog front;
    struct stat status;

    if (edition->generation == GENERATION_DESTROYED)
        return fail(error, RATEMAP_ERR_DESTROYED, "region %s was destroyed", show_path(path).text);
    if (fstat(fd, &status) != 0)
        return fail_errno(error, "examine region", path);
    if (!lies_before((struct extent){offset, REGION_PAGE_BYTES}, (uint64_t)status.st_size))
        return fail_damaged(path, "is truncated, or has its catalog out of bounds", error);
    if (!file_read(fd, (struct extent){offset, sizeof front}, &front, path, error))
        return false;
    if (front.count == 0 || front.count > POLICIES_MAX || front.route_count > ROUTES_MAX ||
        front.text_bytes > CATALOG_TEXT_BYTES_MAX)
        return fail_damaged(path, "has a damaged catalog", error);

    edition->catalog = malloc(catalog_bytes(&front));
    if (!edition->catalog)
        return fail_out_of_memory(error);
    if (!file_read(fd, (struct extent){offset, catalog_bytes(&front)}, edition->catalog, path,
                   error))
        return false;
    if (!accept_entries(*edition, &front))
        return fail_damaged(path, "has a damaged catalog", error);
    return check_parts_are_apart(*edition, path, error);
}

bool catalog_load(const struct region_header *header, int fd, const char *path,
                  struct edition *live, ratemap_error *error)
{
    for (;;) {
        struct edition edition = {shared_load(&header->generation), NULL};
        bool is_whole = read_edition(fd, path, &edition, error);
        bool is_live = shared_load(&header->generation) == edition.generation;

        if (is_whole && is_live) {
            *live = edition;
            return true;
        }
        free(edition.catalog);
        if (is_live)
            return false;
    }
}
