/* Creates, reloads, starts, stops and closes a worker. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sized_struct.h"
#include "worker/prepare.h"
#include "worker/report.h"

#define KNOWN_FLAGS (2 * (uint64_t)RATEMAP_WORKER_RETRY - 1)

static bool set_file(ratemap_worker *worker, const char *policy_file)
{
    char *copy = policy_file ? strdup(policy_file) : NULL;

    if (policy_file && !copy)
        return false;
    free((char *)worker->options.policy_file);
    worker->options.policy_file = copy;
    return true;
}

ratemap_worker *ratemap_worker_create(const ratemap_worker_options *options)
{
    ratemap_error error;

    if (!sized_check_options(options, WORKER_OPTIONS_SIZE_MIN, sizeof *options, &error) ||
        (options->flags & ~KNOWN_FLAGS) || !rcu_prepare())
        return NULL;

    ratemap_worker *worker = calloc(1, sizeof *worker);
    struct map_ref *ref = map_ref_create(options->map);
    if (!worker || (options->map && !ref) || !set_file(worker, options->policy_file)) {
        free(ref);
        free(worker);
        return NULL;
    }

    const char *copy = worker->options.policy_file;
    worker->options = *options;
    worker->options.policy_file = copy;
    worker->current = ref;
    worker->epoch = next_epoch();
    worker->references = 1;
    worker->is_first_open = !ref;
    worker->region_owner = geteuid();
    worker_fail(worker, &worker->failure, RATEMAP_ERR_NO_REGION, "the limiter is not open yet");
    if (options->map && options->map->opener == process_serial()) { /* or a parent logged them */
        worker_log_warnings(worker, options->map);
        worker_log_changes(worker, options->map);
    }
    return worker;
}

ratemap_worker *ratemap_worker_retain(ratemap_worker *worker)
{
    worker->references++;
    return worker;
}

void ratemap_worker_close(ratemap_worker *worker)
{
    if (!worker || --worker->references > 0)
        return;
    worker_close_maps(worker, &(ratemap_error){0});
    set_file(worker, NULL);
    free(worker);
}

/* A private region has no name by which to find its counts again, so its map must be kept. */
static void load_file(ratemap_worker *worker, ratemap_error *error)
{
    struct map_ref *old = worker->current;
    ratemap *validated = worker_open_file(worker, RATEMAP_OPEN_VALIDATE_ONLY, NULL);

    worker->is_private = validated && !ratemap_region_path(validated);
    ratemap_close(validated);
    if (worker->is_private && old && !ratemap_region_path(old->public.map)) {
        worker_apply_and_log(worker, old->public.map, error);
        return;
    }

    struct map_ref *ref = worker_open_ref(worker, RATEMAP_OPEN_OR_ATTACH, error);
    if (ref)
        worker_log_warnings(worker, ref->public.map);
    if (!ref && old && (worker->options.flags & RATEMAP_WORKER_KEEP_MAP) &&
        !map_ref_is_destroyed(old))
        return;
    worker_close_maps(worker, error);
    worker->current = ref;
}

int ratemap_worker_reload(ratemap_worker *worker, const char *policy_file, ratemap_error *error)
{
    ratemap_error result = {0};
    struct stat region;

    worker->is_first_open = false;
    worker->logged_codes = worker->next_sync_ns = 0;
    if (!set_file(worker, policy_file))
        fail_out_of_memory(&result);
    else if (policy_file)
        load_file(worker, &result);
    else
        worker_close_maps(worker,
                          &(ratemap_error){RATEMAP_ERR_NO_REGION, "there is no policy file"});

    struct map_ref *ref = worker->current;
    const char *path = ref ? ratemap_region_path(ref->public.map) : NULL;
    worker->region_owner = path && stat(path, &region) == 0 ? region.st_uid : geteuid();
    worker->next_open_ns = ref ? 0 : clock_steady(RETRY_INTERVAL_NS);
    if (error)
        *error = result;
    else if (result.code != RATEMAP_OK)
        worker_log_failure(worker, NULL,
                           ref ? "keeping the live policies" : "cannot open the limiter", &result);
    return result.code;
}

/* A child does not need the file, and may have no permission to read it. But it is better to learn
 * of an invalid file now than when the server next starts. */
void ratemap_worker_start(ratemap_worker *worker)
{
    struct map_ref *ref = worker->current;
    const char *file = worker->options.policy_file;
    ratemap_error error;

    if (map_ref_is_destroyed(ref)) {
        ratemap_worker_describe_error(worker, &ref->public, NULL, RATEMAP_ERR_DESTROYED, NULL);
    } else if (ref && file && access(file, R_OK) == 0) {
        ratemap_close(worker_open_file(worker, RATEMAP_OPEN_VALIDATE_ONLY, &error));
        if (error.code == RATEMAP_ERR_CONFIG)
            worker_log(worker, RATEMAP_LOG_WARNING, NULL, "keeping the live policies: %s",
                       error.message);
    }
    if (worker->current)
        worker_probe_for_split(worker, worker->current);
    ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN | RATEMAP_WORKER_NEEDS_SYNCER, NULL);
}

void ratemap_worker_stop(ratemap_worker *worker)
{
    worker->is_stopped = true;
    worker_stop_dropped(worker, worker->options.flags & RATEMAP_WORKER_CLOSE_EARLY);

    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    if (ref)
        ratemap_sync_stop(ref->map);
    ratemap_worker_ref_release(ref);
}
