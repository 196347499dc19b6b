#include "control/record_sweep.h"

#include <stdlib.h>

#include "control/record_writer.h"
#include "engine/override.h"
#include "records/networks.h"

/* A check that is starting a ban loses its slot here, and then takes another. */
static void unlink_abandoned(const struct record_table *table)
{
    for (uint64_t index = 0; index < table_slot_count(&table->index); index++) {
        struct slot_ref link = table_slot_ref(&table->index, index);

        if (tag_kind(link.seen.tag) == SLOT_EMPTY)
            continue;

        struct record_ref ref = record_find_in(table, fingerprint_of(link.seen.tag));
        if (!ref.head.slot || ref.link.slot != link.slot)
            record_unlink(table, link);
    }
}

/* Nothing ends during a migration, because the previous table could bring it back. */
static void remove_unneeded(const struct region_view *region_view)
{
    const struct records *records = &region_view->records;
    uint64_t now = records_now(region_view);
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; record_next(&records->current, &at, &ref, &data);) {
        uint64_t fingerprint = fingerprint_of(ref.head.seen.tag);

        if (data.policy != 0 && !region_view_find_id(region_view, data.policy))
            record_remove(&ref, &data);
        else if (records->previous.header)
            record_find_settled(region_view, fingerprint, &data);
        else if (head_kind(ref.head.seen) != HEAD_ACTIVE || data.cells > 0 ||
                 now >= record_end_ns(&data, ref.head.seen))
            record_retire(region_view, fingerprint, now);
    }
}

/* Every record has been settled, so none needs its source any more. */
static bool free_unlinked(const struct record_table *table, ratemap_error *error)
{
    uint64_t end = first_auto_ban(table), used = 0;
    bool *is_linked = calloc(end, sizeof *is_linked);
    struct record_data data;
    struct record_ref ref;

    if (!is_linked)
        return fail_out_of_memory(error);
    for (uint64_t at = 0; record_next(table, &at, &ref, &data);) {
        uint64_t number = record_number(&ref);

        for (uint64_t i = number; i < min_u64(number + record_size(&data), end); i++)
            is_linked[i] = true;
    }
    for (uint64_t number = 0; number < table->count; number++) {
        struct slot_ref head = record_at(table, number).head;

        used += number < end && is_linked[number];
        if (number < end ? !is_linked[number] && head_kind(head.seen) != HEAD_EMPTY
                         : head_kind(head.seen) == HEAD_MOVING)
            record_free_head(head);
    }
    shared_store(&table->header->used, used);
    free(is_linked);
    return true;
}

bool records_sweep(const struct region_view *region_view, ratemap_error *error)
{
    const struct record_table *table = &region_view->records.current;

    if (!table->header)
        return true;
    remove_unneeded(region_view);
    unlink_abandoned(table);
    networks_tidy(table);
    return free_unlinked(table, error);
}
