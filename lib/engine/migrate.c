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
 *   (D) The old table outlives every copy from it: carry_all ends by cancelling the new table's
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
#include "engine/slot_alloc.h"
#include "engine/settle.h"
#include "table/insert.h"
#include "table/scan_order.h"

/* False if the slot has changed. */
static bool freeze_place(const struct view *old, struct place *place)
{
    if (tag_kind(place->seen.tag) == SLOT_CLAIMED)
        return place_vacate(*place); /* (B) */
    if (tag_kind(place->seen.tag) == SLOT_HELD)
        return was_settled(old->algorithm, old, *place) && place_mark(place, SLOT_FROZEN); /* (A) */
    return true;
}

/* The slot is NULL if the key has nothing to move. */
static struct place freeze(const struct view *old, uint64_t fingerprint)
{
    struct place frozen = {NULL, {0, 0}};
    struct survey survey;

    survey_take(&survey, &old->table, fingerprint);
    for (struct place *place = survey.places; place < survey.places + CANDIDATES; place++) {
        while (fingerprint_of(place->seen.tag) == fingerprint && !freeze_place(old, place))
            place->seen = pair_load(place->slot);
        if (tag_is(place->seen.tag, fingerprint, SLOT_FROZEN))
            frozen = *place;
    }
    return frozen;
}

static struct origin origin_at(const struct view *view, struct place source, uint64_t now)
{
    const struct view *old = view->previous;
    struct record record = view_record(old, source);
    uint64_t used = old->algorithm->usage(&old->params, record, now).used;

    return (struct origin){&old->params, record, convert_units(&old->params, &view->params, used)};
}

static uint64_t first_state(const struct view *view, struct place claim, struct origin origin,
                            uint64_t now)
{
    const struct algorithm *algorithm = view->algorithm;
    struct record blank = {algorithm->blank(&view->params, now, claim.seen.state),
                           table_cells(&view->table, claim.slot)};

    if (algorithm->inherit && algorithm == view->previous->algorithm)
        return algorithm->inherit(&view->params, blank, now, origin);
    return origin.used > 0 ? algorithm->charge(&view->params, blank, now, origin.used)
                           : blank.state;
}

static void fill_claim(const struct view *view, struct place claim, struct place source)
{
    uint64_t now = timeline_latest(&view->timeline);
    uint64_t state = first_state(view, claim, origin_at(view, source, now), now);

    timeline_cover(&view->timeline, now);
    if (pair_is_unchanged(source.slot, source.seen)) /* (C) */
        pair_swap(claim.slot, claim.seen, place_holding(claim, state));
    else
        place_vacate(claim);
}

/* False if the key had a claim, or has arrived. */
static bool leave_behind(const struct view *view, uint64_t fingerprint)
{
    struct survey survey;

    survey_take(&survey, &view->table, fingerprint);

    const struct place *claim = survey_find(&survey, fingerprint, SLOT_CLAIMED);
    if (claim)
        place_vacate(*claim); /* (E) */
    return !claim && !survey_find(&survey, fingerprint, SLOT_HELD);
}

/* WELCOME_ROOM once the key has arrived, or need not. Where the new table has no room, the keys
 * that have used most stay, whatever `when_full` says. */
static enum welcome deliver(const struct view *view, struct place source)
{
    const struct view *old = view->previous;
    struct newcomer newcomer = {.fingerprint = fingerprint_of(source.seen.tag),
                                .timing = AS_LATEST};

    while (pair_is_unchanged(source.slot, source.seen)) {
        struct place arrived = table_find(&view->table, newcomer.fingerprint);
        if (arrived.slot && was_settled(view->algorithm, view, arrived))
            break;
        if (arrived.slot)
            continue;

        uint64_t now = timeline_latest(&view->timeline);
        if (!old->algorithm->is_live(&old->params, view_record(old, source), now)) {
            if (leave_behind(view, newcomer.fingerprint))
                break;
            continue;
        }

        newcomer.weight = origin_at(view, source, now).used;
        enum welcome welcome = newcomer_claim(&newcomer, view);
        if (welcome == WELCOME_ROOM)
            fill_claim(view, newcomer.place, source);
        else if (welcome != WELCOME_AGAIN)
            return welcome;
    }
    return WELCOME_ROOM;
}

bool carry_key(const struct view *view, uint64_t fingerprint)
{
    struct place source = freeze(view->previous, fingerprint);
    if (!source.slot)
        return true;

    enum welcome welcome = deliver(view, source);
    if (welcome == WELCOME_STALE)
        return false;
    if (place_mark(&source, SLOT_MOVED) && welcome == WELCOME_FULL)
        shared_increment(&counters_here(view->block)->evicted);
    return true;
}

/* False if the slot has changed. */
static bool finish_place(const struct view *view, struct place place)
{
    if (tag_kind(place.seen.tag) == SLOT_CLAIMED)
        return place_vacate(place);
    if (tag_kind(place.seen.tag) == SLOT_HELD && view->algorithm->is_copying &&
        view->algorithm->is_copying(&view->params, place.seen.state))
        return was_settled(view->algorithm, view, place);
    return true;
}

static bool awaits_move(uint64_t tag)
{
    return tag_kind(tag) != SLOT_VACANT && tag_kind(tag) != SLOT_MOVED;
}

/* How many slots ahead a key's groups are prefetched, and its slot as far ahead again. */
#define CARRY_AHEAD UINT64_C(8)

/* In the slots' own order the keys of a crowded group would arrive all together, and each move
 * would leave the groups less even than the last. */
bool carry_all(const struct view *view)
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
        if (awaits_move(tag) && !carry_key(view, fingerprint_of(tag)))
            return false;
    }
    for (uint64_t index = 0; index < table_slot_count(&view->table); index++) {
        while (!finish_place(view, table_place(&view->table, index))) /* (D) */
            continue;
    }
    return true;
}
