/* A permit is freed by an ordinary release, and only then is its cell freed. So if a scan dies, the
 * next one repeats it. A release of a permit that is gone does nothing. */
#include "check/reclaim.h"

#include "handle/map.h"
#include "region/file.h"

/* Saves a system call for each further permit of an owner that is alive. */
#define KNOWN_OWNERS 256

/* The cell is read only now, because the owner may have written it just before it died. */
static void release(const struct region_view *region_view, const struct owned_permit *permit,
                    call_runner *run)
{
    const struct owner_cell *cell = (const struct owner_cell *)permit->claim.slot;
    const struct view *view =
        region_view_find_id(region_view, (uint32_t)shared_load(&cell->policy));
    struct call call = {
        .policy = view ? view->handle : NULL,
        .action = ACTION_RELEASE,
        .timing = BY_CLOCK,
        .fingerprint = fingerprint_of(shared_load(&cell->fingerprint)),
        .receipt = {.cost = THOUSAND, .permit = permit->claim.seen.tag},
    };
    struct check_result result = view ? run(&call, NULL) : (struct check_result){0};

    if (view && !result.error && !(result.flags & RESULT_DENIED))
        shared_increment(&view->block->reclaimed);
}

void reclaim_permits(ratemap *map, call_runner *run)
{
    struct region_view *region_view = map_pin(map);
    const struct owner_table *table = &region_view->owners;
    uint64_t now = clock_now(&map->region.clock);
    uint32_t alive[KNOWN_OWNERS] = {0};
    struct owned_permit permit;

    for (uint64_t at = owner_scan_start(table, now) ? 0 : table->cells;
         owner_table_next(table, &at, now, &permit);) {
        uint32_t *known = &alive[permit.owner % KNOWN_OWNERS];

        if (*known == permit.owner || !file_owner_has_ended(map->region.fd, permit.owner)) {
            *known = (uint32_t)permit.owner;
            if (permit.has_expired)
                owner_cell_free(permit.claim);
        } else if (records_are_current(&region_view->records)) { /* or its policy may be missing */
            release(region_view, &permit, run);
            owner_cell_free(permit.claim);
        }
    }
    map_unpin(map, region_view);
}
