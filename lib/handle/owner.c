/* An owner takes a number that is never used again, and locks the byte of that number in the
 * region's file. The kernel drops the lock only when the process ends. No pid is involved, so a
 * stopped process, a reused pid and another pid namespace change nothing.
 *
 *   (A) A process holds its lock from before it uses its number until the number is in no cell.
 *   (B) A child neither has its parent's number nor keeps its lock alive. It may have been handed
 *       any permit that exists at the fork, so those lose their owner first.
 *
 * A number is published to other threads by a seq_cst store, after the lock is taken.
 */
#include "handle/owner.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "handle/rcu.h"
#include "region/file.h"

static struct owner *owners;

/* The caller holds rcu_writer_lock, which keeps the region view. */
static void disown_permits(const struct owner *owner)
{
    const struct owner_table *table = &(*owner->region_view)->owners;
    struct owned_permit permit;

    for (uint64_t at = 0; owner_table_next(table, &at, 0, &permit);) {
        if (permit.owner == owner->number)
            owner_table_update(table, permit.claim.seen.tag, 0, 0);
    }
}

static void drop_lock(struct owner *owner)
{
    owner->number = 0;
    if (owner->lock_fd >= 0)
        close(owner->lock_fd);
}

static void before_fork(void)
{
    rcu_writer_lock();
    for (const struct owner *owner = owners; owner; owner = owner->next)
        disown_permits(owner); /* (B) */
    rcu_writer_unlock();
}

static void after_fork_in_child(void)
{
    for (; owners; owners = owners->next)
        drop_lock(owners); /* (B) */
}

/* They come after the hooks of rcu.c, so `before_fork` runs before those take rcu_writer_lock.
 * As in host_clock_prepare, racing callers may each register them, which is harmless. */
static bool register_hooks(void)
{
    static atomic_bool has_hooks;

    if (!has_hooks && pthread_atfork(before_fork, NULL, after_fork_in_child) == 0)
        has_hooks = true;
    return has_hooks;
}

/* A lock on a descriptor of its own survives whatever else the process closes. A worker that has
 * dropped its privileges or is in a chroot cannot open the file, so it takes a POSIX lock. For the
 * same reason, only the closing of another map can end that lock early. */
static bool take_lock(struct owner *owner, uint64_t number)
{
    const struct region *region = owner->region;
    ratemap_error error;

    owner->lock_fd = file_reopen(region->fd, region->name, &error);
    if (owner->lock_fd < 0)
        return (error.code == RATEMAP_ERR_PERMISSION || errno == ENOENT) &&
               file_lock_owner(region->fd, number, true);
    if (file_lock_owner(owner->lock_fd, number, false))
        return true;
    close(owner->lock_fd);
    return false;
}

void owner_register(struct owner *owner)
{
    bool has_hooks = register_hooks();

    rcu_writer_lock();
    if (owner->number == 0) {
        uint64_t number = shared_increment(&owner->region->header->last_owner) %
                              low_bits(UINT64_MAX, OWNER_BITS) +
                          1;

        if (has_hooks && take_lock(owner, number)) {
            owner->next = owners;
            owners = owner;
            owner->number = number; /* (A) */
        } else {
            owner->retry_ns = clock_now(&owner->region->clock) + NS_PER_SECOND;
        }
    }
    rcu_writer_unlock();
}

bool owner_unregister(struct owner *owner)
{
    bool may_close = true;

    rcu_writer_lock();
    for (struct owner **link = &owners; *link;) {
        if (*link == owner) {
            *link = owner->next;
            disown_permits(owner); /* (A) */
            drop_lock(owner);
            continue;
        }
        may_close &= (*link)->lock_fd >= 0 || !file_is_same((*link)->region->fd, owner->region->fd);
        link = &(*link)->next;
    }
    rcu_writer_unlock();
    return may_close;
}
