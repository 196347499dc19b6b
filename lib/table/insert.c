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
    return (struct groups){table_primary_group(table, fingerprint),
                           table_alternate_group(table, fingerprint)};
}

static struct shared_pair *candidate(struct groups groups, int index)
{
    return index < GROUP_SLOTS ? groups.home + index : groups.away + (index - GROUP_SLOTS);
}

void probe_read(struct probe *probe, const struct table *table, uint64_t fingerprint)
{
    struct groups groups = groups_of(table, fingerprint);

    for (int i = 0; i < CANDIDATES; i++) {
        struct shared_pair *slot = candidate(groups, i);
        probe->places[i] = (struct slot_ref){slot, pair_load(slot)};
        probe->live[i] = false;
    }
}

bool probe_is_unchanged(const struct probe *probe)
{
    for (int i = 0; i < CANDIDATES; i++) {
        if (!pair_is_unchanged(probe->places[i].slot, probe->places[i].seen))
            return false;
    }
    return true;
}

const struct slot_ref *probe_find(const struct probe *probe, uint64_t fingerprint,
                                  enum slot_kind kind)
{
    for (int i = 0; i < CANDIDATES; i++) {
        if (tag_is(probe->places[i].seen.tag, fingerprint, kind))
            return &probe->places[i];
    }
    return NULL;
}

const struct slot_ref *probe_find_any_claim(const struct probe *probe)
{
    for (int i = 0; i < CANDIDATES; i++) {
        if (tag_kind(probe->places[i].seen.tag) == SLOT_CLAIMED)
            return &probe->places[i];
    }
    return NULL;
}

struct room {
    int taken;
    const struct slot_ref *vacant;
    const struct slot_ref *expired;
};

static struct room group_room(const struct probe *probe, int first)
{
    struct room room = {0};

    for (int i = first + GROUP_SLOTS - 1; i >= first; i--) {
        enum slot_kind kind = tag_kind(probe->places[i].seen.tag);
        if (probe->live[i] || kind == SLOT_CLAIMED)
            room.taken++;
        else if (kind == SLOT_OCCUPIED)
            room.expired = &probe->places[i];
        else
            room.vacant = &probe->places[i];
    }
    return room;
}

/* Vacant slots go before expired ones, so that keys that come and go keep their slots. */
const struct slot_ref *probe_choose_free(const struct probe *probe)
{
    struct room home = group_room(probe, 0);
    struct room away = group_room(probe, GROUP_SLOTS);
    bool leaves_home = home.taken >= GROUP_CROWDED
                           ? away.taken < home.taken
                           : !home.vacant && away.vacant && away.taken < GROUP_CROWDED;
    struct room room = leaves_home ? away : home;

    return room.vacant ? room.vacant : room.expired;
}

static uint64_t draw_ticket(const struct table *table, uint64_t fingerprint)
{
    uint64_t counter = (fingerprint >> 8) % CLAIM_COUNTERS;
    uint64_t number = shared_increment(&table->claim_counters[counter].next);

    return TICKET_MARK | counter << TICKET_NUMBER_BITS | low_bits(number, TICKET_NUMBER_BITS);
}

bool table_claim(const struct table *table, uint64_t fingerprint, struct slot_ref *place)
{
    uint64_t epoch = (place->seen.tag + TAG_EPOCH_ONE) & TAG_EPOCH;
    struct pair claim = {fingerprint | epoch | SLOT_CLAIMED, draw_ticket(table, fingerprint)};

    if (!cas128(place->slot, place->seen, claim))
        return false;
    place->seen = claim;
    return true;
}

bool table_confirm_claim(const struct table *table, uint64_t fingerprint, struct slot_ref claim)
{
    struct groups groups = groups_of(table, fingerprint);

    for (int i = 0; i < CANDIDATES; i++) {
        struct shared_pair *slot = candidate(groups, i);
        if (slot == claim.slot)
            continue;

        struct slot_ref other = {slot, pair_load(slot)};
        bool is_rival = tag_is(other.seen.tag, fingerprint, SLOT_CLAIMED);
        if (tag_is(other.seen.tag, fingerprint, SLOT_OCCUPIED) || (is_rival && slot < claim.slot)) {
            slot_clear(claim); /* (B) */
            return false;
        }
        if (is_rival && !slot_clear(other))
            return false; /* it may have just become held */
    }
    return true;
}
