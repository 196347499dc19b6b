#include "cluster/syncer/record_scan.h"

/* Reading this many takes about 100 microseconds. */
#define RECORDS_PER_PART 4096

static uint64_t end_of_part(const struct record_scan *scan, const struct record_table *table)
{
    return scan->is_running
               ? min_u64((scan->at / RECORDS_PER_PART + 1) * RECORDS_PER_PART, table->count)
               : 0;
}

/* Checks change an override's tag, so a read may have to be repeated. */
static bool read_if_shared(const struct record_table *table, uint64_t number, bool is_synced,
                           struct record_ref *ref, struct record_data *data)
{
    do {
        *ref = record_at(table, number);
        if (head_kind(ref->head.seen) == HEAD_EMPTY || head_is_frozen(ref->head.seen) ||
            (shared_load(RECORD_WORD(ref, version)) & 1) != is_synced)
            return false;
    } while (!record_read_fields(ref, data));
    return record_is_shared(data);
}

void record_scan_mark_unsynced(struct record_scan *scan, const struct record_table *table,
                               uint64_t now)
{
    struct record_data data;
    struct record_ref ref;

    for (uint64_t end = end_of_part(scan, table); scan->at < end; scan->at++) {
        if (read_if_shared(table, scan->at, true, &ref, &data) && now < data.expires_ns)
            shared_cas(RECORD_WORD(&ref, version), data.version, data.version & ~UINT64_C(1));
    }
    scan->is_running &= scan->at < table->count;
}

/* A body may hold a record that has been replaced, or that is not linked yet. */
static bool read_if_linked(struct record_ref *ref, struct record_data *data)
{
    struct slot_ref head = ref->head;

    do {
        *ref = record_find_in(ref->table, fingerprint_of(head.seen.tag));
        if (ref->head.slot != head.slot)
            return false;
    } while (!record_read(ref, data));
    return record_is_unsynced(data);
}

bool record_scan_find_unsynced(struct record_scan *scan, const struct record_table *table,
                               struct record_ref *ref, struct record_data *data)
{
    bool is_found = false;

    for (uint64_t end = end_of_part(scan, table); !is_found && scan->at < end; scan->at++)
        is_found = read_if_shared(table, scan->at, false, ref, data) && read_if_linked(ref, data);
    scan->is_running &= scan->at < table->count;
    return is_found;
}
