#include "engine/settle.h"

#include "table/insert.h"

/* Without one, as in a damaged region, the key starts afresh. */
static struct migration_source origin_of(const struct view *view, uint64_t fingerprint)
{
    const struct view *old = view->previous;
    struct probe probe;

    if (old && old->algorithm == view->algorithm) {
        probe_read(&probe, &old->table, fingerprint);
        const struct slot_ref *place = probe_find(&probe, fingerprint, SLOT_FROZEN);
        place = place ? place : probe_find(&probe, fingerprint, SLOT_MOVED);
        if (place)
            return (struct migration_source){&old->params, view_record(old, *place), 0};
    }
    return (struct migration_source){&view->params, {0, NULL}, 0};
}

void settle(const struct view *view, struct slot_ref place)
{
    const struct algorithm *algorithm = view->algorithm;
    shared_word *cells = table_cells(&view->table, place.slot);

    if (algorithm->is_copying(&view->params, place.seen.state))
        algorithm->copy(&view->params, place.slot, place.seen, cells,
                        origin_of(view, fingerprint_of(place.seen.tag)));
    else
        algorithm->settle(&view->params, place.slot, place.seen, cells,
                          policy_clock_latest(&view->policy_clock));
}
