/* A leader keeps its place in the log to itself. It starts from the beginning, with every cluster
 * record marked as unsynced. Reading the log clears the marks of those that Redis has, and only
 * then are the others sent. So a new host gets all records, and a Redis that has lost them gets
 * them back.
 */
#include "cluster/syncer/record_sync.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/append.h"

#define SYNC_INTERVAL_NS (200 * NS_PER_MS)
#define LOCK_RETRY_NS    (20 * NS_PER_MS)
#define LINES_PER_STEP   32

/* A process that dies may have changed a record without counting the change. */
#define SEARCH_INTERVAL_NS (5 * NS_PER_SECOND)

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

static void on_end(struct redis_call *call, enum redis_result result)
{
    struct record_sync *sync = (struct record_sync *)call;

    sync->is_in_flight = false;
    sync->replied_ns = clock_now(&sync->syncer->map->region.clock);
    if (result != REDIS_ANSWERED || sync->is_reply_lost) {
        sync->reply_length = 0;
        sync->search = RECORD_SCAN_START;
    }
}

void record_sync_restart(struct record_sync *sync)
{
    sync->generation = GENERATION_DESTROYED;
}

static void start_from_beginning(struct record_sync *sync, const struct region_view *region_view)
{
    sync->generation = region_view->revision.generation;
    sync->cursor = sync->used_when_full = sync->request_length = 0;
    sync->is_caught_up = false;
    sync->marking = sync->search = RECORD_SCAN_START;
}

static uint64_t changes_in(const struct region_view *region_view)
{
    const struct records_header *header = region_view->records.current.header;

    return header ? shared_load(&header->changes) : 0;
}

static uint64_t used_in(const struct region_view *region_view)
{
    const struct records_header *header = region_view->records.current.header;

    return header ? shared_load(&header->used) : 0;
}

static void log_once(struct record_sync *sync)
{
    const ratemap_error *error = &sync->merger.error;

    if (strcmp(error->message, sync->last_error.message) != 0)
        syncer_log(sync->syncer, "cannot store a record from another host: %s", error->message);
    sync->last_error = *error;
}

/* Redis read its clock at some time during the call. The skew changes only as far as that proves it
 * wrong, so that a slow reply does not move the end of a record. */
static void adjust_skew(struct record_sync *sync, uint64_t redis_now_ns)
{
    int64_t least = (int64_t)(redis_now_ns - sync->replied_ns);
    int64_t most = (int64_t)(redis_now_ns - sync->sent_ns);

    sync->skew_ns = sync->skew_ns < least ? least : sync->skew_ns > most ? most : sync->skew_ns;
}

static void read_first_line(struct record_sync *sync, const struct region_view *region_view)
{
    enum { NOW, EPOCH, CURSOR, LAST, NUMBERS };
    struct span lines = {sync->reply, sync->reply_length}, first = span_cut(&lines, '\n');
    uint64_t numbers[NUMBERS];

    sync->merged_length = sync->reply_length;
    for (size_t i = 0; i < NUMBERS; i++) {
        if (!span_read_number(span_cut(&first, ' '), NO_END / NS_PER_US, &numbers[i]))
            return;
    }
    sync->merged_length -= lines.length;
    adjust_skew(sync, numbers[NOW] * NS_PER_US);

    /* The records must be marked before any line is merged. */
    if (sync->epoch != 0 && sync->epoch != numbers[EPOCH]) {
        start_from_beginning(sync, region_view);
        sync->merged_length = sync->reply_length;
    } else {
        sync->cursor = numbers[CURSOR];
        sync->is_caught_up |= numbers[CURSOR] >= numbers[LAST];
    }
    sync->epoch = numbers[EPOCH];
    if (sync->cursor < numbers[LAST] ||
        (sync->search.is_running && !region_view->records.previous.header))
        sync->due_ns = 0;
}

/* A record that does not fit is skipped. Returns the time to wait before the next step. */
static uint64_t merge_some_lines(struct record_sync *sync)
{
    struct span lines = {sync->reply + sync->merged_length,
                         sync->reply_length - sync->merged_length};
    struct merger *merger = &sync->merger;

    if (!map_lock(sync->syncer->map, 0, &merger->locked, &merger->error)) {
        if (merger->error.code != RATEMAP_ERR_BUSY)
            log_once(sync);
        return merger->error.code == RATEMAP_ERR_BUSY ? LOCK_RETRY_NS : SYNC_INTERVAL_NS;
    }

    uint64_t changes = changes_in(merger->locked.region_view);
    for (int i = 0; i < LINES_PER_STEP && lines.length > 0; i++) {
        const struct region_view *region_view = merger->locked.region_view;
        struct record_codec codec = {region_view, records_now(region_view), sync->skew_ns};
        struct remote_record record;

        if (record_decode(&codec, span_cut(&lines, '\n'), &record) &&
            !record_merge(merger, &record)) {
            log_once(sync);
            sync->used_when_full = used_in(merger->locked.region_view);
        }
    }

    /* A grant that has been added to another host's is sent again at once. */
    if (changes != changes_in(merger->locked.region_view))
        sync->due_ns = 0;
    map_unlock(&merger->locked);
    sync->merged_length = sync->reply_length - lines.length;
    return 0;
}

static uint64_t read_reply(struct record_sync *sync, const struct region_view *region_view)
{
    if (sync->merged_length == 0)
        read_first_line(sync, region_view);

    uint64_t pause_ns = sync->merged_length < sync->reply_length ? merge_some_lines(sync) : 0;
    if (sync->merged_length == sync->reply_length)
        sync->reply_length = sync->merged_length = 0;
    return pause_ns;
}

static void add_to_request(struct record_sync *sync, const struct record_codec *codec,
                           const struct record_ref *ref, const struct record_data *data)
{
    const struct view *view = region_view_find_id(codec->region_view, data->policy);

    if (data->policy != 0 && !view)
        return;

    char *line = put_text(sync->request + sync->request_length, "\n");
    sync->request_length =
        (size_t)(record_encode(codec, ref->head.seen, data, line) - sync->request);
    sync->request_count++;
    if (view && data->type == RATEMAP_RECORD_CREDIT && codec->now < data->expires_ns)
        dispatcher_renew_credit(sync->dispatcher, view,
                                key_of_record(view, ref->head.seen.tag, data->type),
                                key_digest_of(data->key, data->key_length));
}

/* Returns whether the request is complete. */
static bool add_changes(struct record_sync *sync, const struct region_view *region_view,
                        uint64_t now)
{
    struct record_codec codec = {region_view, now, sync->skew_ns};
    uint64_t changes = changes_in(region_view);
    struct record_data data;
    struct record_ref ref;

    if (!sync->search.is_running &&
        (changes != sync->searched_changes || now >= sync->next_search_ns))
        sync->search = RECORD_SCAN_START;
    if (sync->search.is_running && sync->search.at == 0) {
        sync->searched_changes = changes;
        sync->next_search_ns = now + SEARCH_INTERVAL_NS;
    }
    while (sync->request_count < RECORDS_PER_CALL &&
           record_scan_find_unsynced(&sync->search, &region_view->records.current, &ref, &data))
        add_to_request(sync, &codec, &ref, &data);
    return !sync->search.is_running || sync->request_count == RECORDS_PER_CALL;
}

/* No record is sent during a migration, because one that is moving has no state yet. */
static bool prepare_request(struct record_sync *sync, const struct region_view *region_view,
                            uint64_t now)
{
    if (sync->request_length == 0) {
        char *end =
            put_decimal(put_text(put_decimal(sync->request, sync->epoch), " "), sync->cursor);

        sync->request_length = (size_t)(end - sync->request);
        sync->request_count = 0;
    }
    return !sync->is_caught_up || region_view->records.previous.header ||
           add_changes(sync, region_view, now);
}

static void send_request(struct record_sync *sync, uint64_t now)
{
    sync->call = (struct redis_call){.text = {sync->request, sync->request_length},
                                     .on_string = on_string,
                                     .group = RECORD_SYNC_GROUP,
                                     .on_stall = on_stall,
                                     .on_end = on_end};
    snprintf(sync->call.key, sizeof sync->call.key, "%srecords", sync->dispatcher->prefix.text);
    sync->request_length = 0;
    sync->sent_ns = now;
    sync->due_ns = now + SYNC_INTERVAL_NS;
    sync->is_reply_lost = false;
    sync->is_in_flight = redis_client_send(sync->dispatcher->client, &sync->call);
    if (!sync->is_in_flight)
        sync->search = RECORD_SCAN_START;
}

/* Records that were skipped may fit now. */
static bool has_gained_room(const struct record_sync *sync, const struct region_view *region_view,
                            uint64_t now)
{
    return used_in(region_view) < sync->used_when_full && sync->is_caught_up &&
           !sync->search.is_running && now >= sync->merger.next_sweep_ns;
}

uint64_t record_sync_run(struct record_sync *sync, uint64_t now)
{
    const struct region_view *region_view = sync->dispatcher->registry.region_view;

    if (sync->is_in_flight)
        return UINT64_MAX;
    if (sync->reply_length > 0 && now >= sync->merge_ns)
        sync->merge_ns = now + read_reply(sync, region_view);
    if (sync->reply_length > 0)
        return sync->merge_ns;
    if (now < sync->due_ns || !records_are_current(&region_view->records))
        return sync->due_ns;

    if (sync->generation != region_view->revision.generation ||
        has_gained_room(sync, region_view, now))
        start_from_beginning(sync, region_view);
    if (sync->marking.is_running)
        record_scan_mark_unsynced(&sync->marking, &region_view->records.current, now);
    if (!sync->marking.is_running && prepare_request(sync, region_view, now))
        send_request(sync, now);
    return sync->due_ns;
}

void record_sync_close(struct record_sync *sync)
{
    free(sync->reply);
}
