/* Exchanges this host's overrides, credits and bans with Redis, five times a second. One call sends
 * some of the records that have changed here, and returns some that have changed elsewhere. */
#pragma once

#include "cluster/syncer/dispatch.h"
#include "cluster/syncer/record_merge.h"
#include "cluster/syncer/record_scan.h"
#include "cluster/syncer/syncer_context.h"

#define RECORDS_PER_CALL 64

/* Initialize the first two fields after `call`, and zero the rest. */
struct record_sync {
    struct redis_call call; /* first, so that a call can be cast to its sync */
    struct syncer_context *syncer;
    struct dispatcher *dispatcher;

    bool is_in_flight;
    uint64_t due_ns;
    uint64_t generation; /* of the region when it started to read the log */
    uint64_t epoch, cursor;
    bool is_caught_up;
    uint64_t sent_ns, replied_ns;
    int64_t skew_ns;

    struct record_scan marking, search;
    uint64_t searched_changes; /* the table's `changes` when the last search for them began */
    uint64_t next_search_ns;

    struct merger merger;
    ratemap_error last_error; /* an error is not logged twice in a row */
    uint64_t used_when_full;  /* of the table, when a record did not fit; otherwise 0 */

    char *reply; /* its lines, each with a newline */
    size_t reply_length, reply_capacity;
    size_t merged_length;
    uint64_t merge_ns; /* when to merge more of it */
    bool is_reply_lost;

    size_t request_length, request_count; /* of a request that is not complete yet */
    char request[(RECORDS_PER_CALL + 1) * RECORD_LINE_BYTES];
};

/* Does one short step, so that checks do not wait for long. Returns when to call again. */
uint64_t record_sync_run(struct record_sync *sync, uint64_t now);

/* Starts again from the beginning of the log, as for another Redis. */
void record_sync_restart(struct record_sync *sync);

/* Free the Redis client first. */
void record_sync_close(struct record_sync *sync);
