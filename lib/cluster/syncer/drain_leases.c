#include "cluster/syncer/drain_leases.h"

#include "cluster/lease/lease.h"
#include "engine/count_keys.h"

#define DRAIN_TIMEOUT_NS (500 * NS_PER_MS)
#define DRAIN_EXPIRY_NS  (5 * NS_PER_SECOND)

static bool loses_its_leases(const struct catalog_entry *live, const struct catalog *next)
{
    const struct catalog_entry *entry = catalog_find(next, live->name);

    return live->leases.offset != 0 && (!entry || entry->leases.offset != live->leases.offset);
}

static bool is_undrained(const struct view *view, const struct slot_ref *key, uint64_t now)
{
    (void)view, (void)now;
    return lease_balance(key->seen.state) != 0 || (key->seen.state & LEASE_ASKED);
}

static void wait_until_drained(const struct view *view, uint64_t deadline)
{
    uint64_t now, undrained;

    while ((now = clock_now(&view->policy_clock.clock)) < deadline &&
           leader_link(view->mailbox->leader_state, now) != LINK_DOWN &&
           count_keys(view, is_undrained, &undrained) && undrained > 0)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
}

void drain_leases_begin(ratemap *map, const struct catalog *next)
{
    struct region_view *region_view = map_pin(map);
    const struct catalog *live = region_view->revision.catalog;
    uint64_t now = live->mailbox_offset != 0 ? clock_now(&map->region.clock) : 0;

    for (uint64_t i = 0; i < live->count; i++) {
        if (loses_its_leases(&live->entries[i], next)) {
            shared_store(&region_view->views[i].block->leases.drain_until_ns,
                         now + DRAIN_EXPIRY_NS);
            leader_wake_standbys(&map->region.header->leader_state);
        }
    }
    for (uint64_t i = 0; i < live->count; i++) {
        if (loses_its_leases(&live->entries[i], next))
            wait_until_drained(&region_view->views[i], now + DRAIN_TIMEOUT_NS);
    }
    map_unpin(map, region_view);
}

void drain_leases_end(ratemap *map)
{
    struct region_view *region_view = map_pin(map);

    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        if (region_view->views[i].local)
            shared_store(&region_view->views[i].block->leases.drain_until_ns, 0);
    }
    map_unpin(map, region_view);
}
