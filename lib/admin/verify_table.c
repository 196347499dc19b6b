/* A sound region must never look damaged. So whatever is judged by more than one word counts only
 * if the slot is found unchanged afterwards, which asks only that the loads stay in order.
 */
#include "admin/verify_table.h"

#include <string.h>

#include "table/insert.h"

static bool has_key(uint64_t tag)
{
    return tag_kind(tag) >= SLOT_HELD && tag_kind(tag) <= SLOT_MOVED;
}

static bool is_well_formed(struct place place, bool keys_are_leaving)
{
    enum slot_kind kind = tag_kind(place.seen.tag);

    if (kind == SLOT_VACANT)
        return fingerprint_of(place.seen.tag) == 0 &&
               (place.seen.state == 0 || !pair_is_unchanged(place.slot, place.seen));
    return kind <= (keys_are_leaving ? SLOT_MOVED : SLOT_HELD);
}

static bool is_in_its_groups(const struct table *table, struct place place)
{
    uint64_t fingerprint = fingerprint_of(place.seen.tag);
    const struct shared_pair *group = place.slot - (place.slot - table->slots) % GROUP_SLOTS;

    return group == table_home(table, fingerprint) || group == table_away(table, fingerprint);
}

/* Only an earlier twin counts, so that a pair of them is one fault. The state is not compared, as a
 * busy key's never stands still. */
static bool has_twin(const struct table *table, struct place place)
{
    uint64_t fingerprint = fingerprint_of(place.seen.tag);
    struct survey survey;

    survey_take(&survey, table, fingerprint);
    for (const struct place *other = survey.places; other < survey.places + CANDIDATES; other++) {
        if (other->slot < place.slot && has_key(other->seen.tag) &&
            fingerprint_of(other->seen.tag) == fingerprint)
            return shared_load(&place.slot->tag) == place.seen.tag;
    }
    return false;
}

/* The time is read once the record is settled, and so after its last stamp. */
static bool has_sound_record(const struct view *view, struct place place)
{
    const struct algorithm *algorithm = view->algorithm;
    struct record record = view_record(view, place);

    return !algorithm->is_sound || !algorithm->is_settled(&view->params, record) ||
           algorithm->is_sound(&view->params, record, timeline_ceiling(&view->timeline)) ||
           !pair_is_unchanged(place.slot, place.seen);
}

static void inspect_table(const struct view *view, bool keys_are_leaving,
                          uint64_t counts[DAMAGE_KINDS])
{
    const struct table *table = &view->table;

    for (uint64_t index = 0; index < table_slot_count(table) && view_is_current(view); index++) {
        struct place place = table_place(table, index);

        if (!is_well_formed(place, keys_are_leaving)) {
            counts[DAMAGE_SLOT]++;
        } else if (tag_kind(place.seen.tag) != SLOT_VACANT && !is_in_its_groups(table, place)) {
            counts[DAMAGE_MISPLACED]++;
        } else if (has_key(place.seen.tag)) {
            counts[DAMAGE_DUPLICATE] += has_twin(table, place);
            counts[DAMAGE_RECORD] += !has_sound_record(view, place);
        }
    }
}

bool inspect_policy(const struct view *view, uint64_t counts[DAMAGE_KINDS])
{
    memset(counts, 0, DAMAGE_KINDS * sizeof *counts);
    counts[DAMAGE_TIME] = !timeline_is_sound(&view->timeline);
    if (view_local(view)->previous)
        inspect_table(view_local(view)->previous, true, counts);
    if (view->local)
        inspect_table(view->local, false, counts);
    inspect_table(view, false, counts);
    return view_is_current(view);
}
