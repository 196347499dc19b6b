#include "worker/log_queue.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "handle/rcu.h"

enum { LINES_MAX = 64, ERRORS_MAX = 256 };

struct ratemap_log_queue {
    _Atomic size_t count; /* also read without the lock, to skip an empty queue */
    size_t first;
    uint64_t process; /* the process_serial that the other fields belong to */
    int fd;           /* an eventfd that is readable while count > 0; or -1 */
    size_t error_count;
    uint64_t error_hashes[ERRORS_MAX];
    ratemap_log_line lines[LINES_MAX];
};

/* An inherited descriptor is not closed: the child may have closed it and reused its number. */
static void lock(ratemap_log_queue *log)
{
    rcu_writer_lock();
    if (log->process != process_serial()) {
        log->process = process_serial();
        log->count = log->error_count = 0;
        log->fd = -1;
    }
}

ratemap_log_queue *ratemap_log_queue_create(void)
{
    return rcu_prepare() ? calloc(1, sizeof(ratemap_log_queue)) : NULL;
}

void ratemap_log_queue_close(ratemap_log_queue *log)
{
    if (log && log->process == process_serial() && log->fd >= 0)
        close(log->fd);
    free(log);
}

static void append(ratemap_log_queue *log, ratemap_log_level level, const char *message)
{
    if (log->count == LINES_MAX)
        return;

    ratemap_log_line *line = &log->lines[(log->first + log->count++) % LINES_MAX];
    line->level = level;
    escape_text(line->message, sizeof line->message, span_of(message));
    if (log->fd >= 0)
        eventfd_write(log->fd, 1);
}

/* An error that does not fit in the queue is not recorded, so that a repeat is still logged. */
static void append_once(ratemap_log_queue *log, const char *message)
{
    uint64_t hash = hash_checksum(message, strlen(message));

    if (log->error_count == ERRORS_MAX || log->count == LINES_MAX)
        return;
    for (size_t i = 0; i < log->error_count; i++) {
        if (log->error_hashes[i] == hash)
            return;
    }
    log->error_hashes[log->error_count++] = hash;
    append(log, RATEMAP_LOG_ERROR, message);
    if (log->error_count == ERRORS_MAX)
        append(log, RATEMAP_LOG_ERROR, "too many different failures; this process logs no more");
}

void log_queue_push(ratemap_log_queue *log, ratemap_log_level level, const char *message)
{
    lock(log);
    if (level == RATEMAP_LOG_ERROR)
        append_once(log, message);
    else
        append(log, level, message);
    rcu_writer_unlock();
}

void ratemap_log_queue_add_once(ratemap_log_queue *log, const char *message)
{
    log_queue_push(log, RATEMAP_LOG_ERROR, message);
}

bool ratemap_log_queue_next(ratemap_log_queue *log, ratemap_log_line *line)
{
    if (likely(log->count == 0))
        return false;

    lock(log);
    bool has_line = log->count > 0;
    if (has_line) {
        *line = log->lines[log->first];
        log->first = (log->first + 1) % LINES_MAX;
        if (--log->count == 0 && log->fd >= 0)
            eventfd_read(log->fd, &(eventfd_t){0});
    }
    rcu_writer_unlock();
    return has_line;
}

int ratemap_log_queue_fd(ratemap_log_queue *log)
{
    lock(log);
    if (log->fd < 0)
        log->fd = eventfd((unsigned)log->count, EFD_NONBLOCK | EFD_CLOEXEC);
    int fd = log->fd;
    rcu_writer_unlock();
    return fd;
}
