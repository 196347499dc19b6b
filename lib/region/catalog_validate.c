#include "region/catalog_validate.h"

#include <stdlib.h>
#include <string.h>

#include "algorithm/registry.h"
#include "base/address.h"
#include "base/error.h"
#include "config/reserve.h"
#include "config/timezone.h"
#include "region/file.h"

static bool are_zero(const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (words[i] != 0)
            return false;
    }
    return true;
}

static bool entry_is_known(const struct catalog_entry *entry)
{
    return entry->when_full < COUNT_OF(when_full_names) &&
           (entry->flags & ~(uint32_t)(ENTRY_DRY_RUN | ENTRY_RECORD_KEYS)) == 0 &&
           entry->sharing.lease < COUNT_OF(lease_names) &&
           entry->sharing.fallback < COUNT_OF(fallback_names) &&
           are_zero(entry->reserved, COUNT_OF(entry->reserved)) &&
           entry->table.algorithm < ALGORITHM_COUNT && entry->leases.algorithm < ALGORITHM_COUNT &&
           entry->previous.algorithm < ALGORITHM_COUNT;
}

static bool catalog_is_known(const struct catalog *catalog)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (!entry_is_known(&catalog->entries[i]))
            return false;
    }
    for (uint32_t i = 0; i < catalog->route_count; i++) {
        if (catalog_routes(catalog)[i].is_descriptor > 1)
            return false;
    }
    return catalog->headers < COUNT_OF(header_set_names) &&
           catalog->clock < COUNT_OF(clock_choice_names) && catalog->needs_extensions <= 1 &&
           are_zero(catalog->reserved, COUNT_OF(catalog->reserved));
}

static bool table_fits_before(const struct stored_table *table, uint64_t end)
{
    return table->groups >= 2 && table->groups <= UINT32_MAX &&
           extent_lies_before(table_extent(table), end);
}

static bool table_is_valid(const struct catalog *catalog, const struct catalog_entry *entry,
                           const struct stored_table *table, uint64_t end)
{
    struct policy policy = entry_policy(catalog, entry, table);

    if (!policy_is_valid(&policy))
        return false;

    const struct algorithm *algorithm = algorithms[policy.algorithm];
    struct limit largest = {algorithm->count_max * MILLION, NS_PER_DAY, THOUSAND, 0};
    uint64_t cells_min = cells_needed(algorithm, &policy.limit);
    uint64_t cells_max = algorithm->permits ? cells_needed(algorithm, &largest) : cells_min;

    return table->cells_per_slot >= cells_min && table->cells_per_slot <= cells_max &&
           (!algorithm->permits || table->cells_per_slot % WORDS_PER_ENTRY == 0) &&
           table_fits_before(table, end);
}

static bool leases_are_valid(const struct catalog *catalog, const struct catalog_entry *entry,
                             uint64_t end)
{
    const struct stored_table *leases = &entry->leases;
    struct policy policy = entry_policy(catalog, entry, leases);

    if (sharing_is_cluster(&entry->sharing) && !policy_is_valid(&policy))
        return false;
    if (!sharing_is_leased(&entry->sharing))
        return leases->offset == 0 && leases->groups == 0;
    return leases->cells_per_slot == LEASE_RECORD_WORDS && table_fits_before(leases, end);
}

static bool redis_is_valid(const struct catalog *catalog, uint64_t end)
{
    if (catalog->mailbox_offset != 0 && !extent_lies_before(mailbox_extent(catalog), end))
        return false;
    return !catalog_has_cluster(catalog) || (catalog->mailbox_offset != 0 && catalog->hosts >= 1 &&
                                             catalog->timeout_ns >= REDIS_TIMEOUT_MIN_NS &&
                                             catalog->timeout_ns <= REDIS_TIMEOUT_MAX_NS);
}

static bool texts_are_printable(const struct catalog *catalog)
{
    const unsigned char *text = (const unsigned char *)catalog_text(catalog, 0);

    for (uint32_t i = 0; i < catalog->text_bytes; i++) {
        if (text[i] > '~' || (text[i] < ' ' && text[i] != '\n' && text[i] != '\0'))
            return false;
    }
    return text[catalog->text_bytes - 1] == '\0';
}

/* Checks names and offsets only. The route parser checks what the texts say. */
static bool routes_are_valid(const struct catalog *catalog)
{
    const struct catalog_route *routes = catalog_routes(catalog);

    if (catalog->text_bytes == 0)
        return catalog->route_count == 0;
    if (!texts_are_printable(catalog))
        return false;

    size_t used = strlen(catalog_proxies(catalog)) + 1;
    for (const struct catalog_route *route = routes; route < routes + catalog->route_count;
         route++) {
        if (route->text_offset != used || used == catalog->text_bytes ||
            !is_name((struct span){route->name, strnlen(route->name, sizeof route->name)}) ||
            catalog_find_route(catalog, route->name, route->is_descriptor) != route ||
            (route > routes && route[-1].is_descriptor > route->is_descriptor))
            return false;
        used += strlen(catalog_text(catalog, route->text_offset)) + 1;
    }
    return used == catalog->text_bytes;
}

static bool has_payload(const struct extension *extension, uint64_t bytes)
{
    return extension->bytes >= sizeof *extension + bytes;
}

/* A payload may be longer than this release knows. */
static bool extension_is_valid(const struct catalog *catalog, const struct extension *extension)
{
    const void *payload = extension->payload;
    const struct stored_size *size = payload;
    const struct stored_records *records = payload;
    const struct calendar *calendar = payload;
    const struct dynamic_settings *dynamic = payload;

    switch (extension->type) {
    case EXTENSION_DENIAL_LOG:
        return has_payload(extension, sizeof *size) && size->count <= DENIAL_LOG_MAX &&
               extension->extent.bytes == whole_pages(denial_log_bytes(size->count));
    case EXTENSION_OWNERS:
        return has_payload(extension, sizeof *size) && size->count <= OWNED_PERMITS_MAX &&
               extension->extent.bytes == whole_pages(owner_area_bytes(size->count));
    case EXTENSION_DYNAMIC:
        return has_payload(extension, sizeof *dynamic) && dynamic->keys <= KEYS_MAX &&
               dynamic->max_policies - 1 < POLICIES_MAX;
    case EXTENSION_FAIR_SHARE:
        return has_payload(extension, sizeof(struct stored_fair_share));
    case EXTENSION_WAIT:
        return has_payload(extension, sizeof(struct wait_rule)) && wait_rule_is_valid(payload) &&
               extension->extent.bytes == whole_pages(waiters_bytes(payload));
    case EXTENSION_RECORDS:
        return has_payload(extension, sizeof *records) && records->max_records - 1 < RECORDS_MAX &&
               records->max_auto_bans - 1 < RECORDS_MAX && records->hosts >= 1 &&
               extension->extent.bytes == whole_pages(record_layout_for(records).bytes) &&
               extension_find(catalog, EXTENSION_RECORDS, NULL, 0);
    case EXTENSION_CALENDAR:
        return has_payload(extension, offsetof(struct calendar, zone.transitions)) &&
               calendar->zone.count <= ZONE_TRANSITIONS_MAX &&
               has_payload(extension, calendar_bytes(calendar)) && calendar_is_valid(calendar);
    case EXTENSION_HTTP:
        return has_payload(extension, sizeof(struct http_options)) &&
               http_options_are_valid(payload);
    case EXTENSION_BAN:
        return has_payload(extension, sizeof(struct ban_rule)) && ban_rule_is_valid(payload) &&
               extension_find(catalog, EXTENSION_RECORDS, NULL, 0);
    default:
        return true;
    }
}

/* The entry's table and extensions are each valid. */
static bool extensions_fit_algorithm(const struct catalog *catalog,
                                     const struct catalog_entry *entry)
{
    const struct extension *fair = extension_find(catalog, EXTENSION_FAIR_SHARE, entry, 0);
    const struct algorithm *algorithm = algorithms[entry->table.algorithm];
    struct policy policy = entry_policy(catalog, entry, &entry->table);

    /* A counter's table has no other use, and none of the calls that a conversion needs. */
    if (entry->previous.offset != 0 &&
        algorithms[entry->previous.algorithm]->update != algorithm->update)
        return false;
    if (algorithm->update &&
        (policy.when_full != WHEN_FULL_EVICT || sharing_is_cluster(&entry->sharing)))
        return false;
    if (policy.wait.max_wait_ns > 0 && !(algorithm->takes & TAKES_HOLD))
        return false;
    if (!(algorithm->takes & TAKES_RESERVE))
        return !fair;
    return fair && fair->extent.bytes == whole_pages(fair_share_area_bytes(algorithm)) &&
           policy.reserve_milli <= reserve_max_milli(algorithm, &policy.limit);
}

static bool revision_is_valid(struct revision revision)
{
    const struct catalog *catalog = revision.catalog;
    uint64_t end = catalog_extent(revision).offset;

    FOR_EACH_EXTENSION (each, catalog) {
        if (!extension_is_valid(catalog, each) ||
            (each->extent.bytes > 0 && !extent_lies_before(each->extent, end)))
            return false;
    }
    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        if (!extent_lies_before(block_extent(entry), end) ||
            !table_is_valid(catalog, entry, &entry->table, end) ||
            (entry->previous.offset != 0 &&
             !table_is_valid(catalog, entry, &entry->previous, end)) ||
            !leases_are_valid(catalog, entry, end) || !extensions_fit_algorithm(catalog, entry) ||
            catalog_find(catalog, entry->name) != entry)
            return false;
    }
    for (uint32_t i = 0; i < catalog->route_count; i++) {
        if (!extent_lies_before(route_extent(&catalog_routes(catalog)[i]), end))
            return false;
    }
    return routes_are_valid(catalog) && catalog->ipv6_prefix <= IPV6_BITS &&
           redis_is_valid(catalog, end);
}

/* If two parts overlapped, a check could keep overwriting its own update and never finish. */
static bool check_no_overlap(struct revision revision, const char *path, ratemap_error *error)
{
    size_t count, disjoint = 1;
    struct extent *parts = revision_extents(revision, &count);

    if (!parts)
        return fail_out_of_memory(error);
    while (disjoint < count && extent_lies_before(parts[disjoint - 1], parts[disjoint].offset))
        disjoint++;
    free(parts);
    return disjoint == count || fail_damaged(path, "has a damaged catalog", error);
}

bool revision_validate(struct revision revision, const char *path, ratemap_error *error)
{
    if (!catalog_is_known(revision.catalog))
        return fail_newer(path, "a policy or a setting", error);
    if (!revision_is_valid(revision))
        return fail_damaged(path, "has a damaged catalog", error);
    return check_no_overlap(revision, path, error);
}
