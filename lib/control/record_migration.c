/* Each record moves as in records/table.h (C) and (D), and is then freed in the previous table. So
 * a migration that is interrupted can be repeated. */
#include "control/record_migration.h"

#include "algorithm/registry.h"
#include "config/override.h"
#include "control/record_writer.h"
#include "engine/override.h"

/* An override that has ended still holds its key's usage. */
static bool is_needed(const struct record_data *data, struct pair head, uint64_t now)
{
    if (data->type == RATEMAP_RECORD_OVERRIDE || record_is_unsynced(data))
        return true;
    return data->type != 0 && (data->type == RATEMAP_RECORD_CREDIT || head.state > 0) &&
           now < data->expires_ns;
}

/* Adapts a record to its policy as that is now configured. */
static void adapt(struct record_data *data, const struct policy *policy)
{
    bool is_cluster = sharing_is_cluster(&policy->sharing);

    if (is_cluster != !!(data->flags & RECORD_CLUSTER)) {
        data->flags ^= RECORD_CLUSTER;
        data->version = version_after(data->version);
    }
    if (data->type == RATEMAP_RECORD_OVERRIDE)
        data->limit = override_with_bucket(policy, data->limit, data->flags & RECORD_HAS_BURST);
}

/* How much of `max_records` the record will take. */
static uint64_t size_in(const struct catalog *next, const struct view *view,
                        struct record_data data)
{
    const struct catalog_entry *entry = catalog_find(next, view->policy.name);

    if (!entry || data.type != RATEMAP_RECORD_OVERRIDE)
        return entry != NULL;

    struct policy configured = entry_configured_policy(next, entry);
    struct policy local = entry_policy(next, entry, &entry->table);
    uint64_t kept =
        algorithms[local.algorithm]->permits && view->algorithm->permits ? data.cells : 0;

    adapt(&data, &configured);
    data.cells = (uint32_t)max_u64(
        override_cells(&local, entry->table.cells_per_slot, &data, max_u64(next->hosts, 1)), kept);
    return record_size(&data);
}

bool records_check_room(const struct region_view *region_view, const struct catalog *next,
                        ratemap_error *error)
{
    const struct record_table *table = &region_view->records.current;
    const struct stored_records *stored = extension_payload(next, EXTENSION_RECORDS, NULL, 0);
    uint64_t needed = 0;
    struct record_data data;
    struct record_ref ref;

    if (!table->header || !extension_find(next, EXTENSION_RECORDS, NULL, EXTENSION_PREVIOUS))
        return true;

    uint64_t now = records_now(region_view);
    for (uint64_t at = 0; record_next(table, &at, &ref, &data);) {
        const struct view *view = region_view_find_id(region_view, data.policy);

        if (!record_is_automatic(&ref) && is_needed(&data, ref.head.seen, now))
            needed += view ? size_in(next, view, data) : data.policy == 0;
    }
    return needed <= stored->max_records || fail_records_full(stored, error);
}

bool records_migrate(const struct region_view *region_view, ratemap_error *error)
{
    const struct records *records = &region_view->records;
    uint64_t now = records_now(region_view);
    struct draft draft = {0};
    struct record_ref old;

    for (uint64_t at = 0; record_next(&records->previous, &at, &old, &draft.data);) {
        const struct view *view = region_view_find_id(region_view, draft.data.policy);

        draft.fingerprint = fingerprint_of(old.head.seen.tag);
        if (view)
            adapt(&draft.data, &view->policy);
        if ((view || draft.data.policy == 0) && is_needed(&draft.data, old.head.seen, now) &&
            !record_find_in(&records->current, draft.fingerprint).head.slot &&
            !record_put(region_view, draft, &old) && !record_is_automatic(&old))
            return fail_records_full(&records->current.stored, error);
    }
    shared_store_max(&records->current.header->evicted_bans,
                     shared_load(&records->previous.header->evicted_bans));
    return true;
}
