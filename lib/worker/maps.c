#include "worker/maps.h"

#include <stdlib.h>

#include "worker/report.h"

uint64_t next_epoch(void)
{
    static _Atomic uint64_t last;

    return ++last;
}

/* ---- References ---- */

ratemap_worker_ref *ratemap_worker_ref_retain(ratemap_worker_ref *ref)
{
    if (ref)
        ((struct map_ref *)ref)->references++;
    return ref;
}

void ratemap_worker_ref_release(ratemap_worker_ref *ref)
{
    if (ref && --((struct map_ref *)ref)->references == 0) {
        ratemap_close(ref->map);
        free(ref);
    }
}

ratemap_worker_ref *ratemap_worker_acquire(ratemap_worker *worker, ratemap_error *error)
{
    rcu_writer_lock();
    ratemap_worker_ref *ref = ratemap_worker_ref_retain((ratemap_worker_ref *)worker->current);
    if (!ref && error)
        *error = worker->failure;
    rcu_writer_unlock();
    return ref;
}

int worker_failure(ratemap_worker *worker, ratemap_error *error)
{
    rcu_writer_lock();
    *error = worker->failure;
    rcu_writer_unlock();
    return error->code;
}

void ratemap_worker_count_failure(ratemap_worker *worker, int status, uint32_t flags)
{
    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);

    worker_count_failure(worker, ref, status, flags & RATEMAP_BEGIN_FAIL_CLOSED);
    ratemap_worker_ref_release(ref);
}

void worker_set_failure(ratemap_worker *worker, const ratemap_error *error)
{
    rcu_writer_lock();
    worker->failure = *error;
    rcu_writer_unlock();
}

struct map_ref *map_ref_create(ratemap *map)
{
    struct map_ref *ref = map ? malloc(sizeof *ref) : NULL;

    if (ref)
        *ref = (struct map_ref){.public = {map}, .references = 1};
    return ref;
}

/* ---- Opening and dropping maps ---- */

ratemap *worker_open_file(const ratemap_worker *worker, uint64_t flags, ratemap_error *error)
{
    ratemap_options options = {sizeof options, worker->options.policy_file, .flags = flags};

    return ratemap_open_with(&options, error);
}

struct map_ref *worker_open_ref(ratemap_worker *worker, uint64_t flags, ratemap_error *error)
{
    ratemap *map = worker_open_file(worker, flags, error);
    struct map_ref *ref = map_ref_create(map);

    if (map && !ref) {
        ratemap_close(map);
        fail_out_of_memory(error);
    }
    if (ref) {
        worker_log_changes(worker, map);
        worker_save_counts(worker, map);
    }
    return ref;
}

bool worker_install(ratemap_worker *worker, struct map_ref *old, struct map_ref *ref)
{
    rcu_writer_lock();
    bool is_unchanged = worker->current == old;
    if (is_unchanged)
        worker->current = ref;
    if (is_unchanged && old) {
        old->next = worker->dropped;
        worker->dropped = old;
    }
    rcu_writer_unlock();
    if (!is_unchanged)
        ratemap_worker_ref_release(&ref->public);
    return is_unchanged;
}

/* Does nothing unless `map` is still current: several threads may find it destroyed. */
static void drop_map(ratemap_worker *worker, const ratemap *map, const ratemap_error *reason)
{
    rcu_writer_lock();
    struct map_ref *ref = worker->current;
    if (ref && ref->public.map == map) {
        worker->current = NULL;
        worker->failure = *reason;
        worker->was_destroyed = reason->code == RATEMAP_ERR_DESTROYED;
        ref->next = worker->dropped;
        worker->dropped = ref;
    }
    rcu_writer_unlock();
}

/* The syncers stop even if a map has other references, because they report to this worker. */
void worker_stop_dropped(ratemap_worker *worker, bool closes)
{
    rcu_writer_lock();
    struct map_ref *ref = worker->dropped;
    if (ref && closes) {
        worker->dropped = NULL;
        worker->epoch = next_epoch(); /* (C) */
    }
    rcu_writer_unlock();

    for (struct map_ref *next; ref; ref = next) {
        next = ref->next;
        ratemap_sync_stop(ref->public.map);
        if (closes)
            ratemap_worker_ref_release(&ref->public);
    }
}

void worker_close_maps(ratemap_worker *worker, const ratemap_error *reason)
{
    struct map_ref *ref = worker->current;

    if (ref)
        drop_map(worker, ref->public.map, reason);
    worker_stop_dropped(worker, true);
    worker->failure = *reason;
}

bool map_ref_is_destroyed(const struct map_ref *ref)
{
    return ref && ratemap_health(ref->public.map, NULL) == RATEMAP_ERR_DESTROYED;
}

/* ---- Explaining errors ---- */

void worker_describe_destroyed(const ratemap_worker *worker, ratemap_error *error)
{
    worker_fail(worker, error, RATEMAP_ERR_DESTROYED,
                "the region was destroyed; run ratemap apply to create it again");
}

int ratemap_worker_describe_error(ratemap_worker *worker, const ratemap_worker_ref *ref,
                                  const ratemap_policy *policy, int status, ratemap_error *error)
{
    ratemap_error unwanted;
    const char *cause = ratemap_strerror(status);

    error = error ? error : &unwanted;
    if (status == RATEMAP_ERR_DESTROYED && worker->options.policy_file) {
        worker_describe_destroyed(worker, error);
        drop_map(worker, ref ? ref->map : policy ? policy->map : NULL, error);
    } else if (RATEMAP_IS_CLIENT_ERROR(status)) {
        fail(error, status, "%s", cause);
    } else if (status < 0 && policy && status != RATEMAP_ERR_DESTROYED) {
        worker_fail(worker, error, status, "policy \"%s\": %s", policy->name, cause);
    } else if (status < 0) {
        worker_fail(worker, error, status, "%s", cause);
    }
    return status;
}
