/* A leader keeps its place in the log to itself. It starts from the beginning, with every cluster
 * record marked as unsynced. Reading the log clears the marks of those that Redis has, and only
 * then are the others sent. So a new host gets all records, and a Redis that has lost them gets
 * them back.
 */
#include "cluster/syncer/record_sync.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/append.h"
#include "cluster/syncer/record_merge.h"

#define SYNC_INTERVAL_NS (200 * NS_PER_MS)

static void on_string(struct redis_call *call, struct span line)
{
    struct record_sync *sync = (struct record_sync *)call;
    size_t needed = sync->reply_length + line.length + 1;

    if (needed > sync->reply_capacity) {
        char *grown = realloc(sync->reply, 2 * needed);
        sync->is_reply_lost |= !grown;
        if (!grown)
            return;
        sync->reply = grown;
        sync->reply_capacity = 2 * needed;
    }
    *put_bytes(sync->reply + sync->reply_length, line.start, line.length) = '\n';
    sync->reply_length = needed;
}

static void on_stall(struct redis_call *call)
{
    (void)call;
}

static void scan_again(struct record_sync *sync)
{
    sync->is_scanning = true;
    sync->scan_at = 0;
}

static void on_end(struct redis_call *call, enum redis_result result)
{
    struct record_sync *sync = (struct record_sync *)call;

    sync->is_in_flight = false;
    sync->replied_ns = clock_now(&sync->syncer->map->region.clock);
    if (result != REDIS_ANSWERED || sync->is_reply_lost) {
        sync->reply_length = 0;
        scan_again(sync);
    }
}

void record_sync_restart(struct record_sync *sync)
{
    sync->generation = GENERATION_DESTROYED;
}

static void mark_all_unsynced(const struct record_table *table, uint64_t now)
{
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; record_next(table, &at, &ref, &data);) {
        if (record_is_shared(&data) && now < data.expires_ns)
            shared_cas(RECORD_WORD(&ref, version), data.version, data.version & ~UINT64_C(1));
    }
}

static void start_from_beginning(struct record_sync *sync, const struct region_view *region_view)
{
    sync->generation = region_view->revision.generation;
    sync->cursor = 0;
    sync->is_caught_up = false;
    mark_all_unsynced(&region_view->records.current, records_now(region_view));
    scan_again(sync);
}

static void log_once(struct record_sync *sync, const ratemap_error *error)
{
    if (strcmp(error->message, sync->last_error.message) != 0)
        syncer_log(sync->syncer, "cannot store a record from another host: %s", error->message);
    sync->last_error = *error;
}

/* A record that does not fit is skipped. Raising `max_records` reads the log again. */
static bool merge_lines(struct record_sync *sync, struct span lines)
{
    struct locked_map locked;
    ratemap_error error;

    if (!map_lock(sync->syncer->map, 0, &locked, &error)) {
        if (error.code != RATEMAP_ERR_BUSY)
            log_once(sync, &error);
        return false;
    }
    while (lines.length > 0) {
        struct record_codec codec = {locked.region_view, records_now(locked.region_view),
                                     sync->skew_ns};
        struct draft draft;
        uint64_t origin;

        if (record_decode(&codec, span_cut(&lines, '\n'), &draft, &origin) &&
            !record_merge(&locked, draft, origin == record_origin(locked.region_view), &error))
            log_once(sync, &error);
    }
    map_unlock(&locked);
    return true;
}

/* Returns whether to call again at once. */
static bool read_reply(struct record_sync *sync, const struct region_view *region_view)
{
    enum { NOW, EPOCH, CURSOR, LAST, NUMBERS };
    struct span lines = {sync->reply, sync->reply_length}, first = span_cut(&lines, '\n');
    uint64_t numbers[NUMBERS];

    sync->reply_length = 0;
    for (size_t i = 0; i < NUMBERS; i++) {
        if (!span_read_number(span_cut(&first, ' '), NO_END / NS_PER_US, &numbers[i]))
            return false;
    }
    sync->skew_ns = (int64_t)(numbers[NOW] * NS_PER_US - sync->replied_ns);
    if (sync->epoch != 0 && sync->epoch != numbers[EPOCH])
        start_from_beginning(sync, region_view);
    if (sync->epoch != numbers[EPOCH])
        sync->cursor = 0;
    sync->epoch = numbers[EPOCH];

    if (lines.length > 0 && !merge_lines(sync, lines)) {
        scan_again(sync);
        return false;
    }
    sync->cursor = numbers[CURSOR];
    sync->is_caught_up |= numbers[CURSOR] >= numbers[LAST];
    return numbers[CURSOR] < numbers[LAST] || sync->is_scanning;
}

static char *put_changes(struct record_sync *sync, const struct region_view *region_view, char *out,
                         uint64_t now)
{
    const struct record_table *table = &region_view->records.current;
    uint64_t changes = table->header ? shared_load(&table->header->changes) : 0;
    struct record_codec codec = {region_view, now, sync->skew_ns};
    struct record_data data;
    struct record_ref ref;

    if (!sync->is_scanning && changes != sync->scanned_changes)
        scan_again(sync);
    if (sync->is_scanning && sync->scan_at == 0)
        sync->scanned_changes = changes;

    for (size_t count = 0; sync->is_scanning && count < RECORDS_PER_CALL;) {
        sync->is_scanning = record_next(table, &sync->scan_at, &ref, &data);
        if (sync->is_scanning && record_is_unsynced(&data) &&
            (data.policy == 0 || region_view_find_id(region_view, data.policy))) {
            out = record_encode(&codec, ref.head.seen, &data, put_text(out, "\n"));
            count++;
        }
    }
    return out;
}

/* Nothing is sent during a migration, because a record that is moving has no state yet. */
static void send_call(struct record_sync *sync, const struct region_view *region_view, uint64_t now)
{
    char *end = put_decimal(put_text(put_decimal(sync->request, sync->epoch), " "), sync->cursor);

    if (sync->is_caught_up && !region_view->records.previous.header)
        end = put_changes(sync, region_view, end, now);
    sync->call = (struct redis_call){.text = {sync->request, (size_t)(end - sync->request)},
                                     .on_string = on_string,
                                     .group = REDIS_GROUPS - 1,
                                     .on_stall = on_stall,
                                     .on_end = on_end};
    snprintf(sync->call.key, sizeof sync->call.key, "%srecords", sync->dispatcher->prefix.text);
    sync->is_reply_lost = false;
    sync->is_in_flight = redis_client_send(sync->dispatcher->client, &sync->call);
    if (!sync->is_in_flight)
        scan_again(sync);
}

uint64_t record_sync_run(struct record_sync *sync, uint64_t now)
{
    const struct region_view *region_view = sync->dispatcher->registry.region_view;

    if (sync->is_in_flight)
        return UINT64_MAX;
    if (sync->reply_length > 0 && read_reply(sync, region_view) &&
        !region_view->records.previous.header)
        sync->due_ns = now;
    if (now < sync->due_ns || !records_are_current(&region_view->records))
        return sync->due_ns;

    if (sync->generation != region_view->revision.generation)
        start_from_beginning(sync, region_view);
    sync->due_ns = now + SYNC_INTERVAL_NS;
    send_call(sync, region_view, now);
    return sync->due_ns;
}

void record_sync_close(struct record_sync *sync)
{
    free(sync->reply);
}
