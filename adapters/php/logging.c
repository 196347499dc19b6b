/* Takes no lock, which a fork could catch in the hands of the syncer's thread. */
#include "logging.h"

#include <stdatomic.h>
#include <syslog.h>

enum { CAUSES_MAX = 256, POSTED_MAX = 64, MESSAGE_SIZE = sizeof(ratemap_error) };

struct posted {
    struct posted *next;
    pid_t process;
    char message[MESSAGE_SIZE];
};

static _Atomic zend_ulong causes[CAUSES_MAX]; /* hashes, which are never 0 */
static struct posted *_Atomic newest_posted;
static atomic_uint posted_count;

static void write_line(int severity, const char *message)
{
    char line[MESSAGE_SIZE + sizeof "ratemap: "];

    snprintf(line, sizeof line, "ratemap: %s", message);
    for (char *letter = line; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            *letter = '?';
    }
    php_log_err_with_severity(line, severity);
}

void logging_once(const char *message)
{
    zend_ulong hash = zend_hash_func(message, strlen(message));

    for (size_t i = 0; i < CAUSES_MAX; i++) {
        zend_ulong seen = atomic_load(&causes[i]);

        if (seen == 0 && atomic_compare_exchange_strong(&causes[i], &seen, hash)) {
            write_line(LOG_ERR, message);
            if (i == CAUSES_MAX - 1)
                write_line(LOG_ERR, "too many different failures; this process logs no more");
            return;
        }
        if (seen == hash)
            return;
    }
}

void logging_post(const char *message, void *unused)
{
    struct posted *posted = atomic_load(&posted_count) < POSTED_MAX ? malloc(sizeof *posted) : NULL;

    (void)unused;
    if (!posted)
        return;
    atomic_fetch_add(&posted_count, 1);
    posted->process = getpid();
    strlcpy(posted->message, message, sizeof posted->message);
    posted->next = atomic_load(&newest_posted);
    while (!atomic_compare_exchange_weak(&newest_posted, &posted->next, posted))
        continue;
}

/* Moves the next message to `taken`, which a bail-out cannot leak (B). */
static bool take_posted(struct posted *taken)
{
    struct posted **oldest = &RATEMAP_G(unlogged);

    if (!*oldest && atomic_load_explicit(&newest_posted, memory_order_relaxed)) {
        for (struct posted *posted = atomic_exchange(&newest_posted, NULL), *older; posted;
             posted = older) {
            older = posted->next;
            posted->next = *oldest;
            *oldest = posted;
        }
    }
    if (EXPECTED(!*oldest))
        return false;

    *taken = **oldest;
    free(*oldest);
    *oldest = taken->next;
    atomic_fetch_sub(&posted_count, 1);
    return true;
}

void logging_flush(void)
{
    struct posted posted;

    while (take_posted(&posted)) {
        if (posted.process == getpid()) /* or else it is the parent's to log */
            write_line(LOG_NOTICE, posted.message);
    }
}

void logging_forget(void)
{
    struct posted posted;

    while (take_posted(&posted))
        continue;
    for (size_t i = 0; i < CAUSES_MAX; i++)
        atomic_store(&causes[i], 0);
}
