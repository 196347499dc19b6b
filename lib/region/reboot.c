/* The header gets this boot's id only after its clock has been reset: the writer stores the clock
 * first (seq_cst), and a reader loads the clock after the id. Nobody attaches until the id is
 * complete, so if a writer dies, the next opener repeats the work. */
#include "region/reboot.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/host_clock.h"
#include "region/catalog_file.h"
#include "region/clock_calibration.h"
#include "region/file.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

void reboot_init_clock(struct region_header *header, uint64_t earliest_ns)
{
    char id[BOOT_ID_BYTES];

    host_read(BOOT_ID_PATH, id, sizeof id);
    shared_store(&header->clock.calibration.tag, MODE_OFF);
    shared_store(&header->clock.calibration.state, 0);
    shared_store(&header->clock_offset, max_u64(clock_wall(), earliest_ns) - host_clock());
    atomic_thread_fence(memory_order_release);
    memcpy(header->boot_id, id, sizeof header->boot_id);
}

/* An unknown boot id counts as this boot, because resetting a clock that is in use is worse. */
static bool is_from_this_boot(const struct region_header *header)
{
    char id[BOOT_ID_BYTES];

    host_read(BOOT_ID_PATH, id, sizeof id);
    bool same =
        id[0] == '\0' || header->boot_id[0] == '\0' || memcmp(header->boot_id, id, sizeof id) == 0;

    atomic_thread_fence(memory_order_acquire);
    return same;
}

/* A host may boot with its wall clock far behind. Stored windows would then look expired, and
 * buckets deep in debt. So the clock resumes from the latest time that the region recorded. */
static bool reset_clock(struct region_header *header, int fd, const char *path,
                        ratemap_error *error)
{
    struct revision live;
    uint64_t latest_ns = 0;

    if (!catalog_load(header, fd, path, &live, error))
        return false;
    for (uint64_t i = 0; i < live.catalog->count; i++) {
        struct policy_times times;
        off_t offset = (off_t)live.catalog->entries[i].block_offset;
        if (pread(fd, &times, sizeof times, offset) == (ssize_t)sizeof times)
            latest_ns = max_u64(latest_ns, max_u64(times.latest_given_ns, times.clock_bound_ns));
    }
    free(live.catalog);
    reboot_init_clock(header, latest_ns);
    return true;
}

bool reboot_recover_clock(struct region_header *header, int fd, const char *path,
                          ratemap_error *error)
{
    if (is_from_this_boot(header))
        return true;
    if (!file_lock(fd, LOCK_TIMEOUT_NS))
        return is_from_this_boot(header) || fail_lock(path, error);

    bool ok = is_from_this_boot(header) || reset_clock(header, fd, path, error);
    file_unlock(fd);
    return ok;
}
