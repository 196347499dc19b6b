/* The public calls that list and count records. They take no lock. */
#include <stdlib.h>

#include "admin/query.h"
#include "base/sized_struct.h"
#include "check/bans.h"
#include "config/override.h"
#include "control/record_writer.h"
#include "records/networks.h"

/* Copies of the records that match, so that the caller's function runs after all are read. */
struct listing {
    const struct region_view *region_view;
    const ratemap_query *query;
    struct key_selector key;
    uint64_t now;
    struct listed {
        struct pair head;
        struct record_data data;
    } * list;
    size_t count, allocated;
    bool is_out_of_memory;
};

static struct network network_in(const struct record_data *data)
{
    struct network network;

    memcpy(&network, data->key, sizeof network);
    network.bits = (uint8_t)min_u64(network.bits, address_bits(&network.first));
    return network;
}

static bool has_key(const struct listing *listing, const struct view *view, struct pair head,
                    const struct record_data *data)
{
    const struct key_selector *key = &listing->key;
    struct network network = network_in(data);

    if (key->is_any)
        return true;
    if (view)
        return key_of_record(view, head.tag, data->type) == key->fingerprint;
    return key->is_network && network_covers_client(&network, &key->address) &&
           (network.first.family != key->network.first.family ||
            network.bits <= key->network.bits ||
            memcmp(&key->address, &key->network.first, sizeof key->address) != 0);
}

static void consider(struct listing *listing, struct pair head, const struct record_data *data)
{
    const ratemap_query *query = listing->query;
    const struct view *view = region_view_find_id(listing->region_view, data->policy);

    if (data->type < RATEMAP_RECORD_OVERRIDE || data->type > RATEMAP_RECORD_ALLOW ||
        (query->type && data->type != query->type) || listing->now >= record_end_ns(data, head) ||
        (view ? query->policy && view->handle != query->policy
              : query->policy || data->policy != 0 || data->type < RATEMAP_RECORD_BAN) ||
        !has_key(listing, view, head, data))
        return;

    if (listing->count == listing->allocated) {
        struct listed *grown = realloc(listing->list, (2 * listing->count + 16) * sizeof *grown);
        listing->is_out_of_memory |= !grown;
        if (!grown)
            return;
        listing->list = grown;
        listing->allocated = 2 * listing->count + 16;
    }
    listing->list[listing->count++] = (struct listed){head, *data};
}

static void look_up(struct listing *listing, uint64_t fingerprint)
{
    struct record_data data;
    struct record_ref ref = record_find_settled(listing->region_view, fingerprint, &data);

    if (ref.head.slot)
        consider(listing, ref.head.seen, &data);
}

static void scan(struct listing *listing, const struct record_table *table)
{
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; record_next(table, &at, &ref, &data);) {
        if (head_kind(ref.head.seen) == HEAD_MOVING || head_is_frozen(ref.head.seen))
            look_up(listing, fingerprint_of(ref.head.seen.tag));
        else
            consider(listing, ref.head.seen, &data);
    }
}

/* A record that migrates meanwhile is found in at least one of the tables. */
static void collect(struct listing *listing)
{
    const struct region_view *region_view = listing->region_view;
    const struct key_selector *key = &listing->key;

    if (key->is_any || (key->is_network && !listing->query->policy)) {
        scan(listing, &region_view->records.previous);
        scan(listing, &region_view->records.current);
        return;
    }
    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        for (unsigned type = RATEMAP_RECORD_OVERRIDE; type <= RATEMAP_RECORD_BAN; type++)
            look_up(listing,
                    record_fingerprint(key->fingerprint, region_view->views[i].salt, type));
    }
}

static int compare_listed(const void *a, const void *b)
{
    uint64_t left = fingerprint_of(((const struct listed *)a)->head.tag);
    uint64_t right = fingerprint_of(((const struct listed *)b)->head.tag);

    return (left > right) - (left < right);
}

/* The strings of one record. */
struct texts {
    struct formatted key, limit;
    char reason[RECORD_TEXT_BYTES + 1];
};

static void set_key(ratemap_record *record, const struct view *view, const struct listed *listed,
                    struct texts *texts)
{
    const struct record_data *data = &listed->data;
    struct span key = {data->key, data->key_length};

    if (!view) {
        struct network network = network_in(data);
        texts->key = format_network(&network);
        key = span_of(texts->key.text);
    } else if (key.length == 0 || (data->flags & RECORD_HIDES_KEY) ||
               view_has_credential(view, key)) {
        key = digest_format(key_of_record(view, listed->head.tag, data->type), texts->key.text);
        record->flags |= RATEMAP_RECORD_DIGEST;
    }
    record->key = (ratemap_text){key.start, key.length};
}

static ratemap_record describe(const struct listing *listing, const struct listed *listed,
                               struct texts *texts)
{
    const struct record_data *data = &listed->data;
    const struct view *view = region_view_find_id(listing->region_view, data->policy);
    uint64_t end_ns = record_end_ns(data, listed->head);
    ratemap_record record = {
        .size = sizeof record,
        .type = (ratemap_record_type)data->type,
        .flags = record_is_shared(data) ? RATEMAP_RECORD_CLUSTER : 0,
        .policy = view ? view->handle : NULL,
        .duration_ns = end_ns < NO_END ? time_left_ns(end_ns, listing->now) : 0,
        .reason = "",
    };

    set_key(&record, view, listed, texts);
    if (data->type == RATEMAP_RECORD_CREDIT) {
        record.amount = (double)listed->head.state / 1000;
    } else if (data->type != RATEMAP_RECORD_OVERRIDE) {
        span_copy(texts->reason, sizeof texts->reason,
                  (struct span){data->ban.text + data->key_length, data->ban.reason_length});
        record.reason = texts->reason;
        record.step = data->ban.step;
        record.flags |= data->ban.step ? RATEMAP_RECORD_AUTOMATIC : 0;
    } else if (data->flags & RECORD_UNLIMITED) {
        record.flags |= RATEMAP_RECORD_UNLIMITED;
    } else if (data->flags & RECORD_WEIGHT) {
        record.weight = data->weight;
    } else if (view) {
        struct limit limit = override_fitted(&view->policy, data->limit);
        texts->limit = format_override(&view->policy, &limit);
        record.limit = texts->limit.text;
        record.burst = (double)limit.burst_milli / 1000;
    }
    return record;
}

static int report_all(struct listing *listing, void (*report)(const ratemap_record *, void *),
                      void *context)
{
    int count = 0;

    if (listing->count == 0)
        return 0;
    qsort(listing->list, listing->count, sizeof *listing->list, compare_listed);
    for (const struct listed *each = listing->list; each < listing->list + listing->count; each++) {
        if (each > listing->list && compare_listed(each - 1, each) == 0)
            continue;

        struct texts texts;
        ratemap_record record = describe(listing, each, &texts);
        count++;
        if (report)
            report(&record, context);
    }
    return count;
}

int ratemap_record_list(ratemap *map, const ratemap_query *query,
                        void (*report)(const ratemap_record *record, void *context), void *context)
{
    for (;;) {
        struct region_view *region_view;
        ratemap_query known;
        int result = query_begin(map, query, &known, &region_view);

        if (result < 0)
            return result;

        struct listing listing = {region_view, &known, selector_for(map, span_from(known.key)),
                                  .now = records_now(region_view)};
        if (region_view->records.current.header)
            collect(&listing);

        bool is_current = records_are_current(&region_view->records);
        if (is_current)
            result = listing.is_out_of_memory ? RATEMAP_ERR_MEMORY
                                              : report_all(&listing, report, context);
        free(listing.list);
        map_unpin(map, region_view);
        if (is_current)
            return result;
    }
}

static void count_records(const struct record_table *table, uint64_t now,
                          ratemap_record_stats *stats)
{
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; record_next(table, &at, &ref, &data);) {
        bool is_in_force = now < record_end_ns(&data, ref.head.seen);

        if (record_is_automatic(&ref))
            stats->auto_bans += is_in_force;
        else if (is_in_force)
            stats->records += record_size(&data);
        stats->unsynced += record_is_unsynced(&data);
    }
}

int ratemap_region_record_stats(ratemap *map, ratemap_record_stats *stats)
{
    struct region_view *region_view;
    ratemap_query unused;

    if (!sized_is_valid(stats, RECORD_STATS_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;

    int status = query_begin(map, NULL, &unused, &region_view);
    if (status < 0)
        return status;

    const struct records *records = &region_view->records;
    ratemap_record_stats filled = {.max_records = DEFAULT_MAX_RECORDS,
                                   .max_auto_bans = DEFAULT_MAX_AUTO_BANS,
                                   .denial_log = region_view->denial_log.entries};
    if (records->current.header) {
        filled.max_records = records->current.stored.max_records;
        filled.max_auto_bans = records->current.stored.max_auto_bans;
        filled.evicted_bans = shared_load(&records->current.header->evicted_bans);
        count_records(&records->previous, records_now(region_view), &filled);
        count_records(&records->current, records_now(region_view), &filled);
    }
    map_unpin(map, region_view);
    sized_fill(stats, &filled, sizeof filled);
    return RATEMAP_OK;
}
