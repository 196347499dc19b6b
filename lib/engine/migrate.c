/* A key moves in three steps: freeze its old slot, insert it in the new table, mark the old slot as
 * moved. Anyone may take any step, and every call on a key takes them all first.
 *
 *   (A) A key is charged in one table at a time. Freezing is a swap, so a late charge to the old
 *       slot either comes first and is carried, or fails.
 *   (B) Nobody gives a claim its first state, or believes a miss, without reading the generation
 *       afterwards. So every claim that can still succeed in the old table stood before the change,
 *       and is found and cancelled here. A table that has become a hole fools nobody, and a slot
 *       that was seen frozen or moved is never claimed.
 *   (C) A key is carried at most once. A mover checks that the old slot is still frozen while its
 *       claim stands; whoever finished the move meanwhile has had to finish or cancel that claim.
 *       Only a key that nobody has called on since can be carried anew, if its mover has died.
 *   (D) The old table outlives every copy from it: migrate_all ends by cancelling the new table's
 *       claims and settling its keys.
 *   (E) A key that is left behind as expired does not arrive after all. Its claims are cancelled
 *       after that time was read, and a later claim is filled as of a later time, with nothing.
 *
 * (B) and (C) each store to one place and then load another, against a process that does the
 * reverse. They need sequential consistency: with less, each could miss the other's store. (E) also
 * needs each side's reading of the clock to stay in order with its access to the claim.
 */
#include "engine/migrate.h"

#include "counters/counters.h"
#include "engine/settle.h"
#include "engine/slot_alloc.h"
#include "table/insert.h"
#include "table/scan_order.h"

/* False if the slot has changed. */
static bool freeze_place(const struct view *old, struct slot_ref *place)
{
    if (tag_kind(place->seen.tag) == SLOT_CLAIMED)
        return slot_clear(*place); /* (B) */
    if (tag_kind(place->seen.tag) == SLOT_OCCUPIED)
        return was_settled(old->algorithm, old, *place) &&
               slot_set_kind(place, SLOT_FROZEN); /* (A) */
    return true;
}

/* The slot is NULL if the key has nothing to move. */
static struct slot_ref freeze(const struct view *old, uint64_t fingerprint)
{
    struct slot_ref frozen = {NULL, {0, 0}};
    struct probe probe;

    probe_read(&probe, &old->table, fingerprint);
    for (struct slot_ref *place = probe.places; place < probe.places + CANDIDATES; place++) {
        while (fingerprint_of(place->seen.tag) == fingerprint && !freeze_place(old, place))
            place->seen = pair_load(place->slot);
        if (tag_is(place->seen.tag, fingerprint, SLOT_FROZEN))
            frozen = *place;
    }
    return frozen;
}

static struct migration_source origin_at(const struct view *view, struct slot_ref source,
                                         uint64_t now)
{
    const struct view *old = view->previous;
    struct record record = view_record(old, source);
    uint64_t used = old->algorithm->usage(&old->params, record, now).used;

    return (struct migration_source){&old->params, record,
                                     convert_units(&old->params, &view->params, used)};
}

static uint64_t first_state(const struct view *view, struct slot_ref claim,
                            struct migration_source origin, uint64_t now)
{
    const struct algorithm *algorithm = view->algorithm;
    struct record initial_state = {algorithm->initial_state(&view->params, now, claim.seen.state),
                                   table_cells(&view->table, claim.slot)};

    if (algorithm->inherit && algorithm == view->previous->algorithm)
        return algorithm->inherit(&view->params, initial_state, now, origin);
    return origin.used > 0 ? algorithm->charge(&view->params, initial_state, now, origin.used)
                           : initial_state.state;
}

static void fill_claim(const struct view *view, struct slot_ref claim, struct slot_ref source)
{
    uint64_t now = policy_clock_latest(&view->policy_clock);
    uint64_t state = first_state(view, claim, origin_at(view, source, now), now);

    policy_clock_raise_bound(&view->policy_clock, now);
    if (pair_is_unchanged(source.slot, source.seen)) /* (C) */
        cas128(claim.slot, claim.seen, slot_with_state(claim, state));
    else
        slot_clear(claim);
}

/* False if the key had a claim, or has arrived. */
static bool leave_behind(const struct view *view, uint64_t fingerprint)
{
    struct probe probe;

    probe_read(&probe, &view->table, fingerprint);

    const struct slot_ref *claim = probe_find(&probe, fingerprint, SLOT_CLAIMED);
    if (claim)
        slot_clear(*claim); /* (E) */
    return !claim && !probe_find(&probe, fingerprint, SLOT_OCCUPIED);
}

/* ALLOC_OK once the key has arrived, or need not. Where the new table has no room, the keys
 * that have used most stay, whatever `when_full` says. */
static enum alloc_result deliver(const struct view *view, struct slot_ref source)
{
    const struct view *old = view->previous;
    struct slot_alloc alloc = {.fingerprint = fingerprint_of(source.seen.tag), .timing = AS_LATEST};

    while (pair_is_unchanged(source.slot, source.seen)) {
        struct slot_ref arrived = table_find(&view->table, alloc.fingerprint);
        if (arrived.slot && was_settled(view->algorithm, view, arrived))
            break;
        if (arrived.slot)
            continue;

        uint64_t now = policy_clock_latest(&view->policy_clock);
        if (!old->algorithm->is_live(&old->params, view_record(old, source), now)) {
            if (leave_behind(view, alloc.fingerprint))
                break;
            continue;
        }

        alloc.weight = origin_at(view, source, now).used;
        enum alloc_result allocation = slot_alloc_claim(&alloc, view);
        if (allocation == ALLOC_OK)
            fill_claim(view, alloc.place, source);
        else if (allocation != ALLOC_RETRY)
            return allocation;
    }
    return ALLOC_OK;
}

bool migrate_key(const struct view *view, uint64_t fingerprint)
{
    struct slot_ref source = freeze(view->previous, fingerprint);
    if (!source.slot)
        return true;

    enum alloc_result allocation = deliver(view, source);
    if (allocation == ALLOC_STALE)
        return false;
    if (slot_set_kind(&source, SLOT_MOVED) && allocation == ALLOC_FULL)
        shared_increment(&counters_for_cpu(view->block)->evicted);
    return true;
}

/* False if the slot has changed. */
static bool finish_place(const struct view *view, struct slot_ref place)
{
    if (tag_kind(place.seen.tag) == SLOT_CLAIMED)
        return slot_clear(place);
    if (tag_kind(place.seen.tag) == SLOT_OCCUPIED && view->algorithm->is_copying &&
        view->algorithm->is_copying(&view->params, place.seen.state))
        return was_settled(view->algorithm, view, place);
    return true;
}

static bool awaits_move(uint64_t tag)
{
    return tag_kind(tag) != SLOT_EMPTY && tag_kind(tag) != SLOT_MOVED;
}

/* How many slots ahead a key's groups are prefetched, and its slot as far ahead again. */
#define CARRY_AHEAD UINT64_C(8)

/* In the slots' own order the keys of a crowded group would arrive all together, and each move
 * would leave the groups less even than the last. */
bool migrate_all(const struct view *view)
{
    const struct table *old = &view->previous->table;
    struct walk due = walk_from(old, 0);
    struct walk near = walk_from(old, CARRY_AHEAD), far = walk_from(old, 2 * CARRY_AHEAD);

    for (uint64_t i = 0; i < due.count; i++) {
        __builtin_prefetch(&old->slots[walk_next(&far)]);

        uint64_t tag = shared_load(&old->slots[walk_next(&near)].tag);
        if (awaits_move(tag)) {
            table_prefetch(old, fingerprint_of(tag));
            table_prefetch(&view->table, fingerprint_of(tag));
        }

        tag = shared_load(&old->slots[walk_next(&due)].tag);
        if (awaits_move(tag) && !migrate_key(view, fingerprint_of(tag)))
            return false;
    }
    for (uint64_t index = 0; index < table_slot_count(&view->table); index++) {
        while (!finish_place(view, table_slot_ref(&view->table, index))) /* (D) */
            continue;
    }
    return true;
}
