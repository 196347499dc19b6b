/* A region's clock is an offset from the host's, which restarts at each boot. The same boot id
 * proves the same boot. Any other id proves nothing, because containers fake it or hide it. So a
 * reboot is recognized by its effect on the clock.
 *
 *   (A) A clock that is in use is never reset. Each user holds a shared lock on one byte of the
 *       file, from before it reads the offset, and a reset needs that lock exclusively. It is an
 *       open file description lock, so children inherit it and it ends with the last of them.
 *   (B) A reset leaves a clock that needs no reset, so repeated opens do not move the time.
 *   (C) The header gets this boot's id only after its clock has been reset: the writer stores the
 *       clock first (seq_cst), and a reader loads the clock after the id. If a writer dies, the
 *       next opener either finds a usable clock or repeats the work.
 *
 * Release 1.0 takes no shared lock. Its processes are protected only by the tests in is_usable. */
#include "region/reboot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/host_clock.h"
#include "base/read_file.h"
#include "region/catalog_file.h"
#include "region/clock.h"
#include "region/file.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

/* A reboot sets a clock back by the previous uptime plus the downtime, which is more than this. */
#define WALL_LAG_MAX_NS NS_PER_SECOND

void reboot_init_clock(struct region_header *header, uint64_t earliest_ns)
{
    char id[BOOT_ID_BYTES];

    host_read(BOOT_ID_PATH, id, sizeof id);
    shared_store(&header->clock.calibration.tag, MODE_OFF);
    shared_store(&header->clock.calibration.state, 0);
    shared_store(&header->clock_offset, max_u64(clock_wall(), earliest_ns) - host_clock());
    atomic_thread_fence(memory_order_release);
    memcpy(header->boot_id, id, sizeof header->boot_id); /* (C) */
}

static bool has_this_boot_id(const struct region_header *header)
{
    char id[BOOT_ID_BYTES];

    host_read(BOOT_ID_PATH, id, sizeof id);
    bool same = id[0] != '\0' && memcmp(header->boot_id, id, sizeof id) == 0;

    atomic_thread_fence(memory_order_acquire);
    return same;
}

static struct flock clock_lock(short type)
{
    return (struct flock){
        .l_type = type, .l_start = offsetof(struct region_header, clock_offset), .l_len = 1};
}

/* Returns false only if another user's lock is in the way. */
static bool lock_clock(int fd, short type)
{
    struct flock lock = clock_lock(type);

    return !file_has_byte_locks(fd) || fcntl(fd, F_OFD_SETLK, &lock) == 0 || errno != EAGAIN;
}

static bool is_in_use(int fd)
{
    struct flock lock = clock_lock(F_WRLCK);

    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_RDLCK;
}

/* Finds a bound on the times in the region's records. It is 0 if there has been no charge. */
static bool read_latest_time(struct region_header *header, int fd, const char *path,
                             uint64_t *latest_ns, ratemap_error *error)
{
    struct revision live;

    if (!catalog_load(header, fd, path, &live, error))
        return false;
    *latest_ns = 0;
    for (uint64_t i = 0; i < live.catalog->count; i++) {
        struct policy_times times;
        off_t offset = (off_t)live.catalog->entries[i].block_offset;
        if (pread(fd, &times, sizeof times, offset) == (ssize_t)sizeof times)
            *latest_ns = max_u64(*latest_ns, max_u64(times.latest_given_ns, times.clock_bound_ns));
    }
    free(live.catalog);
    return true;
}

/* A clock that is behind its own records has restarted. One that is only behind the wall clock has
 * restarted too, unless the wall clock was set. Only the latter can happen to a file in memory. */
static bool is_usable(struct region_header *header, int fd, uint64_t latest_ns)
{
    struct region_clock clock = {&header->clock, shared_load(&header->clock_offset)};
    uint64_t wall_ns = clock_wall(), now_ns = clock_ceiling(&clock);

    /* The bound is up to a second ahead of the records: see engine/policy_clock.h. */
    if (now_ns > INT64_MAX || now_ns + NS_PER_SECOND < latest_ns)
        return false;
    return now_ns + WALL_LAG_MAX_NS >= wall_ns || (latest_ns > 0 && file_is_in_memory(fd));
}

/* A host may boot with its wall clock far behind. Stored windows would then look expired, and
 * buckets deep in debt. So the clock resumes from the latest time that the region recorded. */
static bool reset_if_unusable(struct region_header *header, int fd, const char *path,
                              ratemap_error *error)
{
    uint64_t latest_ns;

    if (has_this_boot_id(header) || !lock_clock(fd, F_WRLCK)) /* (A) */
        return true;
    if (!read_latest_time(header, fd, path, &latest_ns, error))
        return false;
    if (!is_usable(header, fd, latest_ns))
        reboot_init_clock(header, latest_ns); /* (B) */
    return true;
}

/* Becomes a user of a clock that needs no reset, without waiting for any reconfiguration. */
static bool join(struct region_header *header, int fd, const char *path)
{
    ratemap_error ignored;
    uint64_t latest_ns;

    return (has_this_boot_id(header) || is_in_use(fd) ||
            (read_latest_time(header, fd, path, &latest_ns, &ignored) &&
             is_usable(header, fd, latest_ns))) &&
           lock_clock(fd, F_RDLCK);
}

bool reboot_recover_clock(struct region_header *header, int fd, const char *path,
                          ratemap_error *error)
{
    if (join(header, fd, path))
        return true;
    if (!file_lock(fd, LOCK_TIMEOUT_NS)) {
        int cause = errno;
        if (join(header, fd, path)) /* another opener has reset it, and now reconfigures */
            return true;
        errno = cause;
        return fail_lock(path, error);
    }

    /* Only the holder of the file lock locks the clock exclusively, so the shared lock is free. */
    bool ok = reset_if_unusable(header, fd, path, error);
    lock_clock(fd, ok ? F_RDLCK : F_UNLCK);
    file_unlock(fd);
    return ok;
}
