/* The linker's --wrap option redirects the library's calls here. */
#include "concurrency/scheduler/fake_system.h"

#include <err.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/permit_cache.h"
#include "handle/rcu.h"
#include "region/clock.h"
#include "support/link_wrap.h"
#include "support/random.h"

struct host host;
uint64_t permit_cache_min_extent;

#define FILE_BYTES_MAX (1 << 20)

static char *file;
static int lock_fd = -1;

/* All callers share one mapping of the whole file, so each word has one address. */
WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    if (!file)
        file = real_mmap(address, FILE_BYTES_MAX, protection, flags, fd, 0);
    if (file == MAP_FAILED || (size_t)offset + bytes > FILE_BYTES_MAX)
        errx(EXIT_FAILURE, "cannot map the region");
    return file + offset;
}

WRAP(int, munmap, void *address, size_t bytes)
{
    (void)address, (void)bytes;
    return 0;
}

void host_unmap(void)
{
    real_munmap(file, FILE_BYTES_MAX);
    file = NULL;
}

static uint64_t offset_of(const shared_word *word)
{
    return (uint64_t)((const char *)word - file);
}

void before_load(const shared_word *word)
{
    if (scheduler_caller() != NOBODY)
        scheduler_await(READS, offset_of(word), sizeof *word);
}

void before_write(const shared_word *word)
{
    if (scheduler_caller() == NOBODY)
        return;
    scheduler_await(WRITES, offset_of(word), sizeof *word);
    if (host.kills_publisher && offset_of(word) == offsetof(struct region_header, generation))
        scheduler_kill_current();
}

void before_cas128(const shared_word *first, bool keeps_first)
{
    if (scheduler_caller() == NOBODY)
        return;
    if (keeps_first)
        scheduler_await_half(offset_of(first));
    else
        scheduler_await(WRITES, offset_of(first), 2 * sizeof *first);
}

WRAP(ssize_t, pread, int fd, void *buffer, size_t bytes, off_t offset)
{
    scheduler_await(READS, (uint64_t)offset, bytes);
    return real_pread(fd, buffer, bytes, offset);
}

WRAP(ssize_t, pwrite, int fd, const void *buffer, size_t bytes, off_t offset)
{
    scheduler_await(WRITES, (uint64_t)offset, bytes);
    return real_pwrite(fd, buffer, bytes, offset);
}

WRAP(int, fallocate, int fd, int mode, off_t offset, off_t bytes)
{
    scheduler_await(WRITES, (uint64_t)offset, (uint64_t)bytes);
    return real_fallocate(fd, mode, offset, bytes);
}

WRAP(int, flock, int fd, int operation)
{
    lock_fd = operation == LOCK_UN ? -1 : fd;
    return real_flock(fd, operation);
}

void host_drop_lock(void)
{
    if (lock_fd >= 0)
        close(lock_fd);
    lock_fd = -1;
}

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
    (void)clock;
    scheduler_await(READS, CLOCK_AT, 1);
    *time = (struct timespec){host.now_ns / (int64_t)NS_PER_SECOND,
                              host.now_ns % (int64_t)NS_PER_SECOND};
    return 0;
}

/* These regions use `clock = system`. clock.c tests the TSC protocol separately. */
uint64_t cpu_cycles(void)
{
    errx(EXIT_FAILURE, "the CPU's counter was read");
}

bool clock_now_unfenced(const struct region_clock *clock, uint64_t *now)
{
    int caller = scheduler_caller();

    scheduler_await(READS, CLOCK_AT, 1);
    bool is_early = caller != NOBODY && host.reads_clock_early &&
                    host.now_ns - host.call_began_ns[caller] <= (int64_t)UNFENCED_EARLY_MAX_NS;
    if (is_early)
        host.got_early_time[caller] |= host.call_began_ns[caller] < host.now_ns;
    *now = (uint64_t)(is_early ? host.call_began_ns[caller] : host.now_ns) + clock->offset;
    return true;
}

WRAP(int, getentropy, void *buffer, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)random_below(&host.entropy, 256);
    return 0;
}

WRAP(int, sched_getcpu, void)
{
    if (host.has_one_cpu)
        return 0;
    return scheduler_caller() == NOBODY ? host.cpu : scheduler_caller();
}

/* A single-threaded process needs neither grace periods nor a writer lock. These replace liburcu
 * and handle/rcu.c, which would treat all the callers as one thread. */

void urcu_bp_read_lock(void)
{
}

void urcu_bp_read_unlock(void)
{
}

int urcu_bp_read_ongoing(void)
{
    return 0;
}

void urcu_bp_synchronize_rcu(void)
{
}

bool rcu_prepare(void)
{
    return true;
}

void rcu_writer_lock(void)
{
}

void rcu_writer_unlock(void)
{
}

uint64_t process_serial(void)
{
    return 1;
}
