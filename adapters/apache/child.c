/* A child's map and syncer, shared by its threads.
 *
 * A child never makes a region. It would belong to the child's user, and root would then refuse it.
 * Nor does it close a map, which another thread or a permit may still be using.
 */
#include "child.h"

#include <stdatomic.h>

#include "../../tools/common/clock.h"
#include "../../tools/common/errors.h"
#include "../../tools/common/policy_file.h"
#include "directives.h"
#include "lifecycle.h"

static _Atomic(ratemap *) current;
static _Atomic int64_t next_attach_ns, next_sync_ns;
static error_set told_of_checks, told_of_attaching, told_of_syncing;

/* True for one thread in each second. */
static bool takes_turn(_Atomic int64_t *next_ns)
{
    int64_t now_ns = steady_ns(), due_ns = atomic_load(next_ns);

    return now_ns >= due_ns &&
           atomic_compare_exchange_strong(next_ns, &due_ns, now_ns + NS_PER_SECOND);
}

/* On the syncer's thread. Logging for a server uses no pool, so any thread may. */
static void log_report(const char *message, void *unused)
{
    (void)unused;
    ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf, "%s", message);
}

static void start_syncer(ratemap *map)
{
    ratemap_sync_options options = {sizeof options, .report = log_report};
    ratemap_error error;

    if (ratemap_sync_start(map, &options, &error) < 0 &&
        error_is_news(&told_of_syncing, error.code))
        ap_log_error(APLOG_MARK, APLOG_ERR, 0, ap_server_conf, "cannot start a syncer: %s",
                     error.message);
}

ratemap *child_map(void)
{
    ratemap *map = atomic_load(&current);

    if (map && ratemap_sync_is_wanted(map) && takes_turn(&next_sync_ns))
        start_syncer(map);
    return map;
}

static apr_status_t stop_syncer(void *unused)
{
    (void)unused;
    ratemap_sync_stop(atomic_load(&current));
    return APR_SUCCESS;
}

void child_init(apr_pool_t *pool, server_rec *server)
{
    ratemap_error error;

    atomic_store(&current, parent_map());
    if (parent_map() && policy_file_is_bad(settings.policy_file, &error))
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, server, "starting on the live policies: %s",
                     error.message);
    child_map();
    apr_pool_cleanup_register(pool, NULL, stop_syncer, apr_pool_cleanup_null);
}

void child_complain(const request_rec *r, int code)
{
    if (error_is_news(&told_of_checks, code))
        ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r, "cannot check requests: %s",
                      ratemap_strerror(code));
}

static void attach_in_place_of(ratemap *lost)
{
    ratemap_error error;
    ratemap *map = policy_file_open(settings.policy_file, RATEMAP_OPEN_ATTACH_ONLY, &error);

    if (!map) {
        if (error_is_news(&told_of_attaching, error.code))
            ap_log_error(APLOG_MARK, APLOG_ERR, 0, ap_server_conf,
                         "cannot attach until a graceful restart or ratemap apply: %s",
                         error.message);
    } else if (atomic_compare_exchange_strong(&current, &lost, map)) {
        ratemap_sync_stop(lost);
        atomic_store(&told_of_checks, 0);
        atomic_store(&told_of_attaching, 0);
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf, "checking requests again");
    } else {
        ratemap_close(map); /* no other thread has seen it */
    }
}

ratemap *child_recover(ratemap *lost)
{
    if (settings.policy_file && atomic_load(&current) == lost && takes_turn(&next_attach_ns))
        attach_in_place_of(lost);

    ratemap *map = child_map();
    return map == lost ? NULL : map;
}
