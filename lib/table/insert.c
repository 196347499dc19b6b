/* Inserting a key.
 *
 *   (A) At most one slot holds a fingerprint.
 *   (B) A claim carries no charge, so anyone may cancel it or finish it, and its maker may die.
 *   (C) No two claims have the same ticket, and none looks like an empty slot or a likely state. A
 *       swap that finds the claim it expects therefore proves that the claim has stood ever since
 *       it was first seen, even if that reading was torn.
 *
 * A claim becomes held only after a scan, begun when the claim already stood, has left no twin. Of
 * two twins the later one's scan meets the earlier, and either gives way or cancels it. That keeps
 * (A). The claim and the scan's loads are sequentially consistent: with less, two claimants could
 * each miss the other.
 *
 * Between twins the lower address wins, and the loser goes on to finish the winner, so racing
 * inserts of one key cannot keep cancelling each other.
 */
#include "table/insert.h"

/* Most keys stay at home, where one cache miss finds them. */
#define GROUP_CROWDED 5

/* A ticket, from the high bits down: this mark, its counter, and its number there. */
#define TICKET_MARK        (UINT64_C(0xb) << 60)
#define TICKET_NUMBER_BITS 56

struct groups {
    struct shared_pair *home;
    struct shared_pair *away;
};

static struct groups groups_of(const struct table *table, uint64_t fingerprint)
{
    return (struct groups){table_home(table, fingerprint), table_away(table, fingerprint)};
}

static struct shared_pair *candidate(struct groups groups, int index)
{
    return index < GROUP_SLOTS ? groups.home + index : groups.away + (index - GROUP_SLOTS);
}

void survey_take(struct survey *survey, const struct table *table, uint64_t fingerprint)
{
    struct groups groups = groups_of(table, fingerprint);

    for (int i = 0; i < CANDIDATES; i++) {
        struct shared_pair *slot = candidate(groups, i);
        survey->places[i] = (struct place){slot, pair_load(slot)};
        survey->live[i] = false;
    }
}

bool survey_is_unchanged(const struct survey *survey)
{
    for (int i = 0; i < CANDIDATES; i++) {
        if (!pair_is_unchanged(survey->places[i].slot, survey->places[i].seen))
            return false;
    }
    return true;
}

const struct place *survey_find(const struct survey *survey, uint64_t fingerprint,
                                enum slot_kind kind)
{
    for (int i = 0; i < CANDIDATES; i++) {
        if (tag_is(survey->places[i].seen.tag, fingerprint, kind))
            return &survey->places[i];
    }
    return NULL;
}

const struct place *survey_any_claim(const struct survey *survey)
{
    for (int i = 0; i < CANDIDATES; i++) {
        if (tag_kind(survey->places[i].seen.tag) == SLOT_CLAIMED)
            return &survey->places[i];
    }
    return NULL;
}

struct room {
    int taken;
    const struct place *vacant;
    const struct place *expired;
};

static struct room group_room(const struct survey *survey, int first)
{
    struct room room = {0};

    for (int i = first + GROUP_SLOTS - 1; i >= first; i--) {
        enum slot_kind kind = tag_kind(survey->places[i].seen.tag);
        if (survey->live[i] || kind == SLOT_CLAIMED)
            room.taken++;
        else if (kind == SLOT_HELD)
            room.expired = &survey->places[i];
        else
            room.vacant = &survey->places[i];
    }
    return room;
}

/* Vacant slots go before expired ones, so that keys that come and go keep their slots. */
const struct place *survey_choose_free(const struct survey *survey)
{
    struct room home = group_room(survey, 0);
    struct room away = group_room(survey, GROUP_SLOTS);
    bool leaves_home = home.taken >= GROUP_CROWDED
                           ? away.taken < home.taken
                           : !home.vacant && away.vacant && away.taken < GROUP_CROWDED;
    struct room room = leaves_home ? away : home;

    return room.vacant ? room.vacant : room.expired;
}

static uint64_t draw_ticket(const struct table *table, uint64_t fingerprint)
{
    uint64_t counter = (fingerprint >> 8) % TICKET_COUNTERS;
    uint64_t number = shared_increment(&table->tickets[counter].next);

    return TICKET_MARK | counter << TICKET_NUMBER_BITS | low_bits(number, TICKET_NUMBER_BITS);
}

bool table_claim(const struct table *table, uint64_t fingerprint, struct place *place)
{
    uint64_t epoch = (place->seen.tag + TAG_EPOCH_ONE) & TAG_EPOCH;
    struct pair claim = {fingerprint | epoch | SLOT_CLAIMED, draw_ticket(table, fingerprint)};

    if (!pair_swap(place->slot, place->seen, claim))
        return false;
    place->seen = claim;
    return true;
}

bool table_secure(const struct table *table, uint64_t fingerprint, struct place claim)
{
    struct groups groups = groups_of(table, fingerprint);

    for (int i = 0; i < CANDIDATES; i++) {
        struct shared_pair *slot = candidate(groups, i);
        if (slot == claim.slot)
            continue;

        struct place other = {slot, pair_load(slot)};
        bool is_rival = tag_is(other.seen.tag, fingerprint, SLOT_CLAIMED);
        if (tag_is(other.seen.tag, fingerprint, SLOT_HELD) || (is_rival && slot < claim.slot)) {
            place_vacate(claim); /* (B) */
            return false;
        }
        if (is_rival && !place_vacate(other))
            return false; /* it may have just become held */
    }
    return true;
}
