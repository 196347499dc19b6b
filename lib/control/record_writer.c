/* Checks go on reading and changing records meanwhile, by the protocols of records/table.h and
 * engine/override.c. If the writer dies, `is_interrupted` makes the next one sweep the table. */
#include "control/record_writer.h"

#include <inttypes.h>

#include "check/bans.h"
#include "engine/override.h"
#include "records/auto_ban.h"
#include "records/networks.h"
#include "table/insert.h"

#define NO_RUN UINT64_MAX

uint64_t records_now(const struct region_view *region_view)
{
    const struct region *region = region_view->context.region;
    uint64_t latest = 0;

    for (uint64_t i = 0; !region->is_named && i < region_view->revision.catalog->count; i++)
        latest = max_u64(latest, policy_clock_latest(&region_view->views[i].policy_clock));
    return latest ? latest : clock_now(&region->clock) & INT64_MAX;
}

uint64_t record_size(const struct record_data *data)
{
    return 1 + (data->type == RATEMAP_RECORD_OVERRIDE ? bodies_for_cells(data->cells) : 0);
}

struct record_ref record_find_settled(const struct region_view *region_view, uint64_t fingerprint,
                                      struct record_data *data)
{
    struct record_ref ref;
    struct key_view key;

    for (bool is_settled = false;;) {
        bool is_current = records_find(&region_view->records, fingerprint, &ref);

        if (!ref.head.slot && (is_current || !records_are_current(&region_view->records)))
            return ref;
        if (!ref.head.slot || !record_read(&ref, data))
            continue;

        const struct view *view = data->type == RATEMAP_RECORD_OVERRIDE
                                      ? region_view_find_id(region_view, data->policy)
                                      : NULL;
        if (is_settled || !view)
            return ref;
        key_view_find(&key, view, key_of_record(view, fingerprint, data->type), AS_LATEST);
        is_settled = true;
    }
}

/* The size of an override's side record. `old` is the override that it replaces, or NULL. A permit
 * keeps its index, so a permit array never shrinks. */
static uint32_t record_cells(const struct view *view, const struct record_data *data,
                             const struct record_data *old, uint64_t hosts)
{
    const struct view *local = view_local(view);
    bool keeps_permits = old && local->algorithm->permits &&
                         (!local->previous || local->previous->algorithm->permits);

    return (uint32_t)max_u64(override_cells(&local->policy, local->params.cells, data, hosts),
                             keeps_permits ? old->cells : 0);
}

/* Returns the first of `count` free records in a row, looking from where the last search ended. */
static uint64_t find_free_run(const struct record_table *table, uint64_t count)
{
    uint64_t end = first_auto_ban(table), at = shared_load(&table->header->next_record) % end;

    for (uint64_t steps = 0, run = 0; steps < end + count; steps++, at++) {
        if (at == end)
            at = run = 0;
        run = (shared_load(&table->heads[at].tag) & TAG_KIND) == HEAD_EMPTY ? run + 1 : 0;
        if (run == count)
            return at + 1 - count;
    }
    return NO_RUN;
}

static void prepare_override(const struct region_view *region_view, struct record_data *data,
                             const struct record_data *old)
{
    const struct view *view = region_view_find_id(region_view, data->policy);

    if (data->type == RATEMAP_RECORD_OVERRIDE && view)
        data->cells = record_cells(view, data, old, region_view->records.current.stored.hosts);
}

/* Side records need adjacent bodies. One free run for all the drafts is enough. */
bool records_have_room(const struct region_view *region_view, const struct draft *drafts,
                       size_t count)
{
    const struct record_table *table = &region_view->records.current;
    uint64_t added = 0, freed = 0, written = 0;

    for (const struct draft *draft = drafts; draft < drafts + count; draft++) {
        struct record_data data = draft->data, old;
        struct record_ref ref = record_find_settled(region_view, draft->fingerprint, &old);

        if (is_automatic_ban(&data))
            continue;
        prepare_override(region_view, &data, ref.head.slot ? &old : NULL);
        written++;
        added += record_size(&data);
        freed += ref.head.slot && !record_is_automatic(&ref) ? record_size(&old) : 0;
    }
    if (shared_load(&table->header->used) + added > table->stored.max_records + freed)
        return false;

    uint64_t run = added > written ? find_free_run(table, added) : NO_RUN;
    if (run != NO_RUN)
        shared_store(&table->header->next_record, run);
    return added == written || run != NO_RUN;
}

/* A process that has stalled may still hold a CAS on an old side record in these bodies. So they
 * get values that they never had. */
static void write_cells(const struct record_table *table, uint64_t first, uint64_t count)
{
    uint64_t seed = fibonacci_hash(next_claim_id(&table->index, 0));

    for (uint64_t number = first; number < first + count; number++) {
        struct pair old = pair_load(&table->heads[number]);

        cas128(&table->heads[number], old, head_reused(old, 0, HEAD_FROZEN, 0));
        for (size_t i = 0; i < RECORD_BODY_WORDS; i++)
            shared_store_relaxed(&table->bodies[number].words[i], fibonacci_hash(++seed) >> 16);
    }
}

static void free_record(const struct record_ref *ref, const struct record_data *data)
{
    const struct record_table *table = ref->table;
    uint64_t number = record_number(ref),
             end = min_u64(number + record_size(data), first_auto_ban(table));

    record_free_head(ref->head);
    for (uint64_t cells = number + 1; cells < end; cells++)
        record_free_head(record_at(table, cells).head);
    if (!record_is_automatic(ref))
        shared_store(&table->header->used,
                     subtract_or_zero(shared_load(&table->header->used), end - number));
}

void record_remove(const struct record_ref *ref, const struct record_data *data)
{
    record_unlink(ref->table, ref->link);
    free_record(ref, data);
}

/* A check may start a ban on the same key at any time, so linking may have to be repeated. */
static bool put_manual(const struct record_table *table, struct pair head,
                       const struct record_data *data)
{
    uint64_t size = record_size(data), number = find_free_run(table, size);
    enum link_result result = LINK_RACED;

    if (number == NO_RUN)
        return false;
    shared_store(&table->header->next_record, number + size);
    shared_add(&table->header->used, size);

    struct record_ref ref = record_at(table, number);
    struct pair empty = ref.head.seen;
    record_write(&ref, data);
    write_cells(table, number + 1, size - 1);
    ref.head.seen = head_reused(empty, fingerprint_of(head.tag), head_kind(head), head.state);
    cas128(ref.head.slot, empty, ref.head.seen);

    while (result == LINK_RACED)
        result = record_link(&ref, record_find_in(table, fingerprint_of(head.tag)).link);
    if (result == LINK_NO_ROOM)
        free_record(&ref, data);
    return result == LINK_DONE;
}

static bool put_automatic(const struct region_view *region_view, struct pair head,
                          const struct record_data *data)
{
    const struct record_table *table = &region_view->records.current;
    enum link_result result = LINK_RACED;

    while (result == LINK_RACED) {
        struct record_ref old = record_find_in(table, fingerprint_of(head.tag));
        if (old.head.slot && head_kind(head) == HEAD_MOVING)
            return true; /* a check has started a newer ban meanwhile */
        result = auto_ban_put(table, head, data, &old, records_now(region_view));
    }
    return result == LINK_DONE;
}

static void announce(const struct record_table *table, const struct record_data *data)
{
    struct network network;

    if (data->policy != 0)
        return;
    memcpy(&network, data->key, sizeof network);
    network_announce(table, &network, is_automatic_ban(data));
    if (data->type == RATEMAP_RECORD_ALLOW)
        shared_store(&table->header->has_allowed, 1);
}

bool record_put(const struct region_view *region_view, struct draft draft,
                const struct record_ref *moved)
{
    const struct record_table *table = &region_view->records.current;
    struct record_data *data = &draft.data, old_data = *data, settled;
    struct record_ref old =
        moved ? *moved : record_find_settled(region_view, draft.fingerprint, &old_data);
    bool is_override = data->type == RATEMAP_RECORD_OVERRIDE;
    enum head_kind kind = is_override ? HEAD_IMPORTING : moved ? HEAD_MOVING : HEAD_ACTIVE;
    struct pair head = {draft.fingerprint | kind, draft.state};

    data->source = old.head.slot && kind != HEAD_ACTIVE
                       ? (uint32_t)(record_number(&old) + 1) | (moved ? SOURCE_IN_PREVIOUS : 0)
                       : 0;
    prepare_override(region_view, data, old.head.slot ? &old_data : NULL);
    announce(table, data);
    if (!(is_automatic_ban(data) ? put_automatic(region_view, head, data)
                                 : put_manual(table, head, data)))
        return false;

    record_find_settled(region_view, draft.fingerprint, &settled);
    if (old.head.slot)
        free_record(&old, &old_data);

    const struct view *view = region_view_find_id(region_view, data->policy);
    if (is_override && !old.head.slot && view)
        override_clear_slot(view, key_of_record(view, draft.fingerprint, data->type));
    if (record_is_unsynced(data))
        shared_increment(&table->header->changes);
    return true;
}

void record_end(const struct region_view *region_view, uint64_t fingerprint)
{
    struct record_data data;
    struct record_ref ref;

    do {
        ref = record_find_settled(region_view, fingerprint, &data);
    } while (ref.head.slot && data.type >= RATEMAP_RECORD_BAN && !ban_end(&ref));

    if (ref.head.slot && data.type < RATEMAP_RECORD_BAN) {
        shared_store(RECORD_WORD(&ref, expires_ns),
                     min_u64(records_now(region_view), data.expires_ns));
        record_touch(&ref);
    }
}

/* An automatic ban stays, because it remembers its step. */
void record_retire(const struct region_view *region_view, uint64_t fingerprint, uint64_t now)
{
    struct record_data data;
    struct record_ref ref = record_find_settled(region_view, fingerprint, &data);

    if (!ref.head.slot || record_is_automatic(&ref) || record_is_unsynced(&data) ||
        now < record_end_ns(&data, ref.head.seen))
        return;

    const struct view *view = region_view_find_id(region_view, data.policy);
    if (data.type != RATEMAP_RECORD_OVERRIDE || !view ||
        override_export(view, key_of_record(view, fingerprint, data.type)))
        record_remove(&ref, &data);
}

bool fail_records_full(const struct stored_records *stored, ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_FULL,
                "the records do not fit in max_records = %" PRIu64
                "; raise it under [ratemap] and run `ratemap apply`, or clear some",
                stored->max_records);
}
