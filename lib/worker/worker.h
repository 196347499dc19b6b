/* A worker's state.
 *
 *   (A) `current`, `dropped`, `failure` and `unsaved` change only under rcu_writer_lock, which is
 *       never held during a callback or while a map is opened or closed. Checks read `current`
 *       without it.
 *   (B) By default, a map that was once current stays open until the worker is reloaded or closed.
 *       So a thread may go on using the map that it loaded, without counting a reference.
 *   (C) `epoch` changes before the worker closes a map. A pointer that was saved with the present
 *       epoch is therefore still valid. No two workers in a process have the same epoch.
 *
 * The atomics are private to the process and sequentially consistent. (B) needs only that a map is
 * complete before `current` is stored, which release and acquire give.
 */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "handle/map.h"

struct map_ref {
    ratemap_worker_ref public;
    atomic_size_t references;
    struct map_ref *next; /* in the worker's `dropped` list */

    /* A probe sets both, and an attempt to move to the new region clears the second. */
    atomic_bool is_split, may_try_to_move;
    atomic_bool has_logged_feature; /* one that this release does not know */
};

/* Failures that were counted while there was no region. */
struct unsaved_counts {
    uint64_t process; /* the process_serial, so that a child does not save its parent's again */
    uint64_t counts[HTTP_COUNTERS];
};

struct ratemap_worker {
    struct map_ref *_Atomic current; /* NULL if there is no usable map */
    _Atomic uint64_t epoch;
    _Atomic time_t probed_second;    /* when the worker last looked for a split */
    _Atomic uint64_t syncer_starter; /* the process_serial, while a thread starts the syncer */
    atomic_size_t references;
    ratemap_worker_options options; /* owns `policy_file` */

    struct map_ref *dropped; /* maps of destroyed or replaced regions that are still open */
    ratemap_error failure;   /* why `current` is NULL */
    _Atomic uint64_t next_open_ns, next_sync_ns;
    _Atomic uint64_t logged_codes; /* one bit for each error code */
    struct unsaved_counts unsaved;
    atomic_bool has_logged_client;     /* that a rule could not find a client's address */
    atomic_bool has_logged_descriptor; /* one that no section matches */
    atomic_bool is_stopped;

    atomic_bool is_first_open;
    atomic_bool was_destroyed; /* the last map was dropped for that reason */
    bool is_private;           /* as of the last reload */
    uid_t region_owner;        /* as of the last reload */
};

/* Nothing in shared memory shows that a region's file is gone, so a worker asks the kernel once a
 * second. time() is the cheapest clock, and a step in either direction only adds a probe. */
static inline bool worker_should_probe(const ratemap_worker *worker)
{
    return time(NULL) != worker->probed_second;
}
