#include "worker/prepare.h"

#include <unistd.h>

#include "base/clock.h"
#include "config/region_url.h"
#include "worker/report.h"

/* ---- Reattaching ---- */

/* The master would refuse a region that another user had created, and a new private region would
 * not be shared with the other workers. */
static uint64_t reopen_flags(const ratemap_worker *worker)
{
    bool may_recreate = (worker->options.flags & RATEMAP_WORKER_RECREATE) && !worker->is_private &&
                        geteuid() == worker->region_owner;

    return worker->is_first_open || may_recreate || is_region_url(worker->options.policy_file)
               ? RATEMAP_OPEN_OR_ATTACH
               : RATEMAP_OPEN_ATTACH_ONLY;
}

static void reopen(ratemap_worker *worker, bool logs_failure)
{
    uint64_t due_ns = worker->next_open_ns, now_ns = clock_steady(0);
    ratemap_error error;

    /* One thread wins the CAS in each interval. */
    if (now_ns < due_ns ||
        !atomic_compare_exchange_strong(&worker->next_open_ns, &due_ns, now_ns + RETRY_INTERVAL_NS))
        return;
    worker_stop_dropped(worker, worker->options.flags & RATEMAP_WORKER_CLOSE_EARLY);

    struct map_ref *ref = worker_open_ref(worker, reopen_flags(worker), &error);
    if (!ref) {
        if (logs_failure)
            worker_log_failure(worker, NULL, "cannot open the limiter", &error);
        if (error.code == RATEMAP_ERR_NO_REGION && worker->was_destroyed)
            worker_describe_destroyed(worker, &error);
        worker_set_failure(worker, &error);
        worker->next_open_ns = clock_steady(RETRY_INTERVAL_NS);
        return;
    }

    if (atomic_exchange(&worker->is_first_open, false))
        worker_log_warnings(worker, ref->public.map);
    if (!worker_install(worker, NULL, ref))
        return; /* NOLINT(clang-analyzer-unix.Malloc): worker_install has released it */
    worker->next_open_ns = 0;
    bool has_logged_failure = atomic_exchange(&worker->logged_codes, 0);
    if (error.code != RATEMAP_OK)
        worker_log_failure(worker, NULL, "keeping the live policies", &error);
    if (worker->options.log && (has_logged_failure || worker->was_destroyed))
        worker_log(worker, RATEMAP_LOG_NOTICE, NULL, "the limiter works again");
}

/* ---- Split brain ---- */

/* A later release may start to use one at any time. */
static void log_unknown_feature(ratemap_worker *worker, struct map_ref *ref)
{
    ratemap_error unknown;

    if (map_find_unknown_feature(ref->public.map, &unknown) &&
        !atomic_exchange(&ref->has_logged_feature, true))
        worker_log(worker, RATEMAP_LOG_WARNING, NULL, "%s", unknown.message);
}

void worker_probe_for_split(ratemap_worker *worker, struct map_ref *ref)
{
    const ratemap *map = ref->public.map;
    time_t now = time(NULL);

    if (atomic_exchange(&worker->probed_second, now) == now)
        return;

    log_unknown_feature(worker, ref);

    /* A region that was destroyed has no file either, but the next check reports that. */
    bool is_split = region_is_split(&map->region) && !map_ref_is_destroyed(ref);
    bool is_new = !atomic_exchange(&ref->is_split, is_split) && is_split;
    if (is_new)
        worker_log(worker, RATEMAP_LOG_WARNING, NULL,
                   "split brain: the region's file %s was removed or replaced, so new processes "
                   "count separately; %s",
                   format_path(map->region.name).text,
                   worker->options.policy_file
                       ? "this process will move to the new region as soon as there is one"
                       : "restart this process");

    /* Even without a file, one call to prepare tells the caller to look at its queue. */
    ref->may_try_to_move = is_new || (is_split && worker->options.policy_file);
}

/* Until there is a new region, the old one still limits the processes that share it. */
static void move_to_new_region(ratemap_worker *worker, struct map_ref *old)
{
    ratemap_error error;
    struct map_ref *ref = worker_open_ref(worker, RATEMAP_OPEN_ATTACH_ONLY, &error);

    if (!ref && error.code != RATEMAP_ERR_NO_REGION)
        worker_log_failure(worker, NULL, "cannot move to the new region; reload the server",
                           &error);
    if (!ref || !worker_install(worker, old, ref))
        return; /* NOLINT(clang-analyzer-unix.Malloc): worker_install has released it */
    worker->logged_codes = 0;
    worker_log(worker, RATEMAP_LOG_WARNING, NULL,
               "moved to the new region; the usage that was counted in the old one is lost");
    worker_stop_dropped(worker, worker->options.flags & RATEMAP_WORKER_CLOSE_EARLY);
}

/* ---- Starting the syncer, and preparing ---- */

static void report_from_syncer(const char *message, void *worker)
{
    worker_log(worker, RATEMAP_LOG_SYNCER, NULL, "%s", message);
}

/* While another thread waits for the first connection, a check would fall back needlessly. */
static bool needs_syncer(const ratemap_worker *worker, ratemap *map)
{
    return (ratemap_sync_is_wanted(map) || worker->syncer_starter == process_serial()) &&
           !worker->is_stopped && clock_steady(0) >= worker->next_sync_ns;
}

static void start_syncer(ratemap_worker *worker, struct map_ref *ref)
{
    const ratemap_worker_options *own = &worker->options;
    uint64_t flags = own->flags & RATEMAP_WORKER_SYNC_NOWAIT ? RATEMAP_SYNC_NOWAIT : 0;
    ratemap_sync_options options = {sizeof options, report_from_syncer, worker, flags};
    const char *refusal = own->before_sync ? own->before_sync(own->context) : NULL;
    ratemap_error error;

    if (refusal) {
        fail(&error, RATEMAP_ERR_SYSTEM, "%s", refusal);
    } else {
        worker->syncer_starter = process_serial();
        ratemap_sync_start(ref->public.map, &options, &error);
        worker->syncer_starter = 0;
    }
    if (error.code != RATEMAP_OK) {
        worker->next_sync_ns = clock_steady(RETRY_INTERVAL_NS);
        worker_log_failure(worker, NULL, "cannot start a syncer", &error);
    } else if (worker->is_stopped || worker->current != ref) {
        ratemap_sync_stop(ref->public.map); /* another thread's stop may have come too early */
    }
}

static bool needs_open(const ratemap_worker *worker)
{
    return !worker->current && worker->options.policy_file &&
           clock_steady(0) >= worker->next_open_ns;
}

unsigned ratemap_worker_needs(ratemap_worker *worker, const ratemap_worker_ref *ref)
{
    struct map_ref *current = worker->current;

    if (unlikely(!current || (ref && ref != &current->public)))
        return (needs_open(worker) ? RATEMAP_WORKER_NEEDS_OPEN : 0) |
               (ref ? RATEMAP_WORKER_NEEDS_REF : 0);
    if (unlikely(worker_should_probe(worker)))
        worker_probe_for_split(worker, current);
    if (unlikely(current->may_try_to_move))
        return RATEMAP_WORKER_NEEDS_OPEN;
    return needs_syncer(worker, current->public.map) ? RATEMAP_WORKER_NEEDS_SYNCER : 0;
}

static void open_if_due(ratemap_worker *worker, bool logs_failure)
{
    struct map_ref *ref = (struct map_ref *)ratemap_worker_acquire(worker, NULL);

    if (ref && atomic_exchange(&ref->may_try_to_move, false) && worker->options.policy_file)
        move_to_new_region(worker, ref);
    else if (needs_open(worker))
        reopen(worker, logs_failure);
    ratemap_worker_ref_release((ratemap_worker_ref *)ref);
}

int ratemap_worker_prepare(ratemap_worker *worker, unsigned tasks, ratemap_error *error)
{
    ratemap_error unwanted, *failure = error ? error : &unwanted;

    if (tasks & RATEMAP_WORKER_NEEDS_OPEN)
        open_if_due(worker, !error);

    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, failure);
    if (!ref)
        return failure->code;
    if ((tasks & RATEMAP_WORKER_NEEDS_SYNCER) && needs_syncer(worker, ref->map))
        start_syncer(worker, (struct map_ref *)ref);
    ratemap_worker_ref_release(ref);
    return RATEMAP_OK;
}
