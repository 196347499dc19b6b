/* Connects the library's worker to nginx's processes and error log.
 *
 * Parsing a configuration has no side effects, because it may be only a test or may fail later.
 * It takes effect in init_module, which nginx calls once a start or reload can no longer be undone.
 *
 * The master opens the region and the workers inherit it, so they need no access to the region or
 * to the policy file.
 */
#include "request.h"

#include <ngx_channel.h>

ratemap_worker *worker;

/* During a reload, ngx_cycle->log is still the previous configuration's log. */
static ngx_log_t *error_log;

/* nginx's logs are not thread-safe: the event loop reopens their files and keeps syslog's state.
 * So the syncer's thread queues its messages, and the event loop logs them. */
static ratemap_log_queue *syncer_queue;

static void log_message(ratemap_log_level level, const char *message, void *request, void *unused)
{
    static const ngx_uint_t levels[] = {
        [RATEMAP_LOG_ERROR] = NGX_LOG_ERR,     [RATEMAP_LOG_WARNING] = NGX_LOG_ERR,
        [RATEMAP_LOG_NOTICE] = NGX_LOG_NOTICE, [RATEMAP_LOG_INFO] = NGX_LOG_INFO,
        [RATEMAP_LOG_SYNCER] = NGX_LOG_WARN,
    };
    const ngx_http_request_t *r = request;
    ngx_log_t *log = r ? r->connection->log : error_log;

    (void)unused;
    ngx_log_error(levels[level], log, 0, "ratemap: %s", message);
}

static void drain_syncer_queue(ngx_event_t *unused)
{
    ratemap_log_line line;

    (void)unused;
    while (ratemap_log_queue_next(syncer_queue, &line))
        log_message(line.level, line.message, NULL, NULL);
}

/* Watching the queue uses one of worker_connections, so it waits until a syncer is needed. */
static const char *watch_syncer_queue(void *unused)
{
    static bool is_watching;

    (void)unused;
    if (!is_watching) {
        int fd = ratemap_log_queue_fd(syncer_queue);
        is_watching = fd >= 0 && ngx_add_channel_event((ngx_cycle_t *)ngx_cycle, fd, NGX_READ_EVENT,
                                                       drain_syncer_queue) == NGX_OK;
    }
    return is_watching
               ? NULL
               : "no file descriptor is free; raise worker_connections or worker_rlimit_nofile";
}

static bool create_worker(void)
{
    syncer_queue = ratemap_log_queue_create();
    ratemap_worker_options options = {
        .size = sizeof options,
        .flags = RATEMAP_WORKER_SYNC_NOWAIT | RATEMAP_WORKER_CLOSE_EARLY | RATEMAP_WORKER_RECREATE,
        .log = log_message,
        .queue = syncer_queue,
        .before_sync = watch_syncer_queue,
    };

    worker = syncer_queue ? ratemap_worker_create(&options) : NULL;
    return worker;
}

ngx_int_t lifecycle_init_module(ngx_cycle_t *cycle)
{
    if (ngx_test_config || ngx_process == NGX_PROCESS_SIGNALLER)
        return NGX_OK;

    error_log = cycle->log;
    if (!worker && !create_worker()) {
        ngx_log_error(NGX_LOG_EMERG, error_log, 0, "ratemap: out of memory");
        return NGX_ERROR;
    }

    struct main_conf *conf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_ratemap_module);
    if (conf)
        state_index = conf->state_index;
    ratemap_worker_reload(worker, conf ? (const char *)conf->file.data : NULL, NULL);
    return NGX_OK;
}

ngx_int_t lifecycle_init_process(ngx_cycle_t *cycle)
{
    (void)cycle;
    if (ngx_process != NGX_PROCESS_HELPER)
        ratemap_worker_start(worker);
    return NGX_OK;
}

/* nginx runs no request cleanup after this, so no check can use the closed worker. */
void lifecycle_exit_process(ngx_cycle_t *cycle)
{
    (void)cycle;
    ratemap_worker_close(worker);
    worker = NULL;
    drain_syncer_queue(NULL);
}
