/* Keeps a process on the current region, through the worker layer, and prints that layer's log. */
#include "cluster_status.h"
#include "serve/server.h"

void limiter_report(const char *message, void *argument)
{
    const struct server *server = argument;

    if (server->number == MASTER)
        print_error("%s", message);
    else
        print_error("worker %d: %s", server->number, message);
}

static void log_line(ratemap_log_level level, const char *message, void *request, void *server)
{
    (void)request;
    if (level != RATEMAP_LOG_INFO)
        limiter_report(message, server);
}

bool limiter_open(struct server *server, const char *policy_file)
{
    ratemap_error error;
    ratemap *map = ratemap_open_with(
        &(ratemap_options){sizeof(ratemap_options), .policy_file = policy_file}, &error);
    ratemap_worker_options options = {
        sizeof options,  policy_file,      map, RATEMAP_WORKER_CLOSE_EARLY,
        .log = log_line, .context = server};

    if (!map)
        return print_lib_error(&error);
    server->limiter = ratemap_worker_create(&options);
    if (!server->limiter) {
        ratemap_close(map);
        return print_error("out of memory");
    }
    server->ref = ratemap_worker_acquire(server->limiter, NULL);
    return true;
}

void limiter_close(struct server *server)
{
    ratemap_worker_ref_release(server->ref);
    ratemap_worker_close(server->limiter);
}

bool limiter_start_syncer(struct server *server)
{
    ratemap_sync_options options = {sizeof options, limiter_report, .context = server};
    ratemap_error error;

    if (!server->ref)
        return true;

    int status = ratemap_sync_start(server->ref->map, &options, &error);
    bool ok = status == RATEMAP_OK || !get_sync_stats(server->ref->map).is_needed;
    if (!ok || (status < 0 && status != RATEMAP_ERR_UNSUPPORTED))
        print_error("cannot start a syncer: %s", error.message);
    return ok;
}

void limiter_refresh(struct server *server)
{
    unsigned tasks =
        RATEMAP_WORKER_NEEDS_OPEN | (server->number == MASTER ? 0U : RATEMAP_WORKER_NEEDS_SYNCER);

    if (ratemap_worker_needs(server->limiter, server->ref) == 0)
        return;
    ratemap_worker_prepare(server->limiter, tasks, NULL);
    ratemap_worker_ref_release(server->ref);
    server->ref = ratemap_worker_acquire(server->limiter, NULL);
}

static int health_of(const struct server *server)
{
    return server->ref ? ratemap_health(server->ref->map, NULL) : RATEMAP_ERR_DESTROYED;
}

int limiter_check_health(struct server *server)
{
    if (server->ref && health_of(server) == RATEMAP_ERR_DESTROYED)
        ratemap_worker_describe_error(server->limiter, server->ref, NULL, RATEMAP_ERR_DESTROYED,
                                      NULL);
    limiter_refresh(server);
    return health_of(server);
}
