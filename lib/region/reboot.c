/* The header names this boot only once its clock is right for it: the clock is written
 * first, by sequentially consistent stores, and a reader loads it last. Until the name is whole
 * nobody attaches, so a writer that dies leaves work that the next simply repeats.
 */
#include "region/reboot.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/host_clock.h"
#include "region/catalog_file.h"
#include "region/clock_calibration.h"
#include "region/file.h"

struct boot_id {
    char text[BOOT_ID_BYTES];
};

static struct boot_id boot_id_read(void)
{
    struct boot_id id;

    host_read("/proc/sys/kernel/random/boot_id", id.text, sizeof id.text);
    return id;
}

void reboot_init_clock(struct region_header *header, uint64_t earliest_ns)
{
    shared_store(&header->clock.calibration.tag, MODE_OFF);
    shared_store(&header->clock.calibration.state, 0);
    shared_store(&header->clock_offset, max_u64(clock_wall(), earliest_ns) - host_clock());
    atomic_thread_fence(memory_order_release);
    memcpy(header->boot_id, boot_id_read().text, sizeof header->boot_id);
}

/* An unknown boot counts as this one: moving the clock under running users would be worse. */
static bool is_of_this_boot(const struct region_header *header)
{
    struct boot_id id = boot_id_read();
    bool same = id.text[0] == '\0' || header->boot_id[0] == '\0' ||
                memcmp(header->boot_id, id.text, sizeof id.text) == 0;

    atomic_thread_fence(memory_order_acquire);
    return same;
}

/* A host may boot with its wall clock far behind. Stored windows would then read as expired, and
 * buckets as deep in debt, so time goes on from the last that the region knew. */
static bool restamp(struct region_header *header, int fd, const char *path, ratemap_error *error)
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
    if (is_of_this_boot(header))
        return true;
    if (!file_lock(fd, LOCK_TIMEOUT_NS))
        return is_of_this_boot(header) || fail_lock(path, error);

    bool ok = is_of_this_boot(header) || restamp(header, fd, path, error);
    file_unlock(fd);
    return ok;
}
