/* A worker's map and syncer: opening, reattaching, and reporting failures.
 *
 *   (A) `current`, `dropped` and `failure` change only under rcu_writer_lock, which is never held
 *       during a callback or while a map is opened or closed. Checks read `current` without it.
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

#include "handle/map.h"

struct map_ref {
    ratemap_worker_ref public;
    atomic_size_t references;
    struct map_ref *next; /* in the worker's `dropped` list */
};

struct ratemap_worker {
    struct map_ref *_Atomic current; /* NULL if there is no usable map */
    _Atomic uint64_t epoch;
    _Atomic uint64_t syncer_starter; /* the process_serial, while a thread starts the syncer */
    atomic_size_t references;
    ratemap_worker_options options; /* owns `policy_file` */

    struct map_ref *dropped; /* destroyed maps that are still open */
    ratemap_error failure;   /* why `current` is NULL */
    _Atomic uint64_t next_open_ns, next_sync_ns;
    _Atomic uint64_t logged_codes; /* one bit for each error code */
    atomic_bool is_stopped;

    atomic_bool is_first_open;
    atomic_bool was_destroyed; /* the last map was dropped for that reason */
    bool is_private;           /* as of the last reload */
    uid_t region_owner;        /* as of the last reload */
};

/* `request` is the context of the request that caused the line, or NULL. */
PRINTF_LIKE(4, 5)
void worker_log(ratemap_worker *worker, ratemap_log_level level, void *request, const char *format,
                ...);

/* Logs "PREFIX: MESSAGE", once for each error code until the worker next opens a map. */
void worker_log_failure(ratemap_worker *worker, void *request, const char *prefix,
                        const ratemap_error *error);

/* Copies the reason why the worker has no map, and returns its code. */
int worker_failure(ratemap_worker *worker, ratemap_error *error);

/* Like fail, with the name of the policy file in front if there is one. */
PRINTF_LIKE(4, 5)
void worker_fail(const ratemap_worker *worker, ratemap_error *error, int code, const char *format,
                 ...);
