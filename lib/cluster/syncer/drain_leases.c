#include "cluster/syncer/drain_leases.h"

#include "admin/count_keys.h"
#include "cluster/lease/lease.h"

#define RECALL_PATIENCE_NS (500 * NS_PER_MS)
#define RECALL_LASTS_NS    (5 * NS_PER_SECOND)

static bool loses_its_leases(const struct catalog_entry *live, const struct catalog *next)
{
    const struct catalog_entry *entry = catalog_find(next, live->name);

    return live->leases.offset != 0 && (!entry || entry->leases.offset != live->leases.offset);
}

static bool is_unsettled(const struct view *view, struct record record, uint64_t now)
{
    (void)view, (void)now;
    return lease_balance(record.state) != 0 || (record.state & LEASE_ASKED);
}

static void await_settlement(const struct view *view, uint64_t deadline)
{
    uint64_t now, unsettled;

    while ((now = clock_now(&view->timeline.clock)) < deadline &&
           board_link(view->exchange->board, now) != LINK_DOWN &&
           scan_count(view, is_unsettled, &unsettled) && unsettled > 0)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
}

void recall_begin(ratemap *map, const struct catalog *next)
{
    struct snapshot *snapshot = map_pin(map);
    const struct catalog *live = snapshot->edition.catalog;
    uint64_t now = live->exchange_offset != 0 ? clock_now(&map->region.clock) : 0;

    for (uint64_t i = 0; i < live->count; i++) {
        if (loses_its_leases(&live->entries[i], next)) {
            shared_store(&snapshot->views[i].block->leases.recalled_until_ns,
                         now + RECALL_LASTS_NS);
            board_summon(&map->region.header->board);
        }
    }
    for (uint64_t i = 0; i < live->count; i++) {
        if (loses_its_leases(&live->entries[i], next))
            await_settlement(&snapshot->views[i], now + RECALL_PATIENCE_NS);
    }
    map_unpin(map, snapshot);
}

void recall_end(ratemap *map)
{
    struct snapshot *snapshot = map_pin(map);

    for (uint64_t i = 0; i < snapshot->edition.catalog->count; i++) {
        if (snapshot->views[i].local)
            shared_store(&snapshot->views[i].block->leases.recalled_until_ns, 0);
    }
    map_unpin(map, snapshot);
}
