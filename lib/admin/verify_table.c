/* A sound region must never look damaged. So whatever is judged by more than one word counts only
 * if the slot is found unchanged afterwards, which asks only that the loads stay in order.
 */
#include "admin/verify_table.h"

#include <string.h>

#include "table/insert.h"

static bool has_key(uint64_t tag)
{
    return tag_kind(tag) >= SLOT_OCCUPIED && tag_kind(tag) <= SLOT_MOVED;
}

static bool is_well_formed(struct slot_ref place, bool keys_are_leaving)
{
    enum slot_kind kind = tag_kind(place.seen.tag);

    if (kind == SLOT_EMPTY)
        return fingerprint_of(place.seen.tag) == 0 &&
               (place.seen.state == 0 || !pair_is_unchanged(place.slot, place.seen));
    return kind <= (keys_are_leaving ? SLOT_MOVED : SLOT_OCCUPIED);
}

static bool is_in_its_groups(const struct table *table, struct slot_ref place)
{
    uint64_t fingerprint = fingerprint_of(place.seen.tag);
    const struct shared_pair *group = place.slot - (place.slot - table->slots) % GROUP_SLOTS;

    return group == table_primary_group(table, fingerprint) ||
           group == table_alternate_group(table, fingerprint);
}

/* Only an earlier twin counts, so that a pair of them is one fault. The state is not compared, as a
 * busy key's never stands still. */
static bool has_twin(const struct table *table, struct slot_ref place)
{
    uint64_t fingerprint = fingerprint_of(place.seen.tag);
    struct probe probe;

    probe_read(&probe, table, fingerprint);
    for (const struct slot_ref *other = probe.places; other < probe.places + CANDIDATES; other++) {
        if (other->slot < place.slot && has_key(other->seen.tag) &&
            fingerprint_of(other->seen.tag) == fingerprint)
            return shared_load(&place.slot->tag) == place.seen.tag;
    }
    return false;
}

/* The time is read once the record is settled, and so after its last stamp. */
static bool has_sound_record(const struct view *view, struct slot_ref place)
{
    const struct algorithm *algorithm = view->algorithm;
    struct record record = view_record(view, place);

    return !algorithm->is_consistent || !algorithm->is_settled(&view->params, record) ||
           algorithm->is_consistent(&view->params, record,
                                    policy_clock_ceiling(&view->policy_clock)) ||
           !pair_is_unchanged(place.slot, place.seen);
}

static void inspect_table(const struct view *view, bool keys_are_leaving,
                          uint64_t counts[DAMAGE_KINDS])
{
    const struct table *table = &view->table;

    for (uint64_t index = 0; index < table_slot_count(table) && view_is_current(view); index++) {
        struct slot_ref place = table_slot_ref(table, index);

        if (!is_well_formed(place, keys_are_leaving)) {
            counts[DAMAGE_SLOT]++;
        } else if (tag_kind(place.seen.tag) != SLOT_EMPTY && !is_in_its_groups(table, place)) {
            counts[DAMAGE_MISPLACED]++;
        } else if (has_key(place.seen.tag)) {
            counts[DAMAGE_DUPLICATE] += has_twin(table, place);
            counts[DAMAGE_RECORD] += !has_sound_record(view, place);
        }
    }
}

bool verify_table(const struct view *view, uint64_t counts[DAMAGE_KINDS])
{
    memset(counts, 0, DAMAGE_KINDS * sizeof *counts);
    counts[DAMAGE_TIME] = !policy_clock_is_consistent(&view->policy_clock);
    if (view_local(view)->previous)
        inspect_table(view_local(view)->previous, true, counts);
    if (view->local)
        inspect_table(view->local, false, counts);
    inspect_table(view, false, counts);
    return view_is_current(view);
}
