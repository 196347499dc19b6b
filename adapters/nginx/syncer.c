/* Reports come on the syncer's thread, and nginx's logs belong to the event loop: it reopens their
 * files, and keeps syslog's state. So each report crosses over as a packet on a socket pair.
 */
#include "syncer.h"

#include <ngx_channel.h>

#define REPORT_MAX 1024

enum { LOOP_END, THREAD_END };

static int ends[2];
static bool has_channel;

static void send_report(const char *message, void *unused)
{
    (void)unused;
    send(ends[THREAD_END], message, strlen(message), MSG_NOSIGNAL);
}

static void log_reports(ngx_event_t *unused)
{
    u_char report[REPORT_MAX];

    (void)unused;
    for (ssize_t length; (length = recv(ends[LOOP_END], report, sizeof report, 0)) > 0;)
        ngx_log_error(NGX_LOG_WARN, ngx_cycle->log, 0, "ratemap: %*s", (size_t)length, report);
}

static bool open_channel(void)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    if (ngx_add_channel_event((ngx_cycle_t *)ngx_cycle, ends[LOOP_END], NGX_READ_EVENT,
                              log_reports) == NGX_OK)
        return true;
    close(ends[LOOP_END]);
    close(ends[THREAD_END]);
    return false;
}

bool syncer_start(ratemap *map, ratemap_error *error)
{
    has_channel = has_channel || open_channel();
    if (!has_channel) {
        *error =
            (ratemap_error){RATEMAP_ERR_SYSTEM, "raise worker_connections or worker_rlimit_nofile"};
        return false;
    }

    ratemap_sync_options options = {sizeof options, send_report, NULL, RATEMAP_SYNC_NOWAIT};
    return ratemap_sync_start(map, &options, error) == RATEMAP_OK;
}

void syncer_stop(ratemap *map)
{
    if (has_channel) {
        ratemap_sync_stop(map);
        log_reports(NULL);
    }
}
