#include "engine/settle.h"

#include "table/probe.h"

/* If the old table lacks the key, as it may in a damaged region, the key starts with no usage. */
static struct migration_source find_source(const struct view *view, uint64_t fingerprint)
{
    const struct view *old = view->previous;
    struct probe probe;

    if (old && old->algorithm == view->algorithm) {
        probe_read(&probe, &old->table, fingerprint);
        struct slot_ref ref = probe_find(&probe, fingerprint, SLOT_FROZEN);
        ref = ref.slot ? ref : probe_find(&probe, fingerprint, SLOT_MOVED);
        if (ref.slot)
            return (struct migration_source){&old->params, view_record(old, ref), 0};
    }
    return (struct migration_source){&view->params, {0}, 0};
}

void settle(const struct view *view, struct slot_ref ref)
{
    const struct algorithm *algorithm = view->algorithm;
    shared_word *cells = table_cells(&view->table, ref.slot);

    if (algorithm->is_copying(&view->params, ref.seen.state))
        algorithm->copy(&view->params, ref.slot, ref.seen, cells,
                        find_source(view, fingerprint_of(ref.seen.tag)));
    else
        algorithm->settle(&view->params, ref.slot, ref.seen, cells,
                          policy_clock_latest(&view->policy_clock));
}
