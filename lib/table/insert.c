/* Lock-free insertion of a key.
 *
 *   (A) At most one slot is occupied by a fingerprint.
 *   (B) A claim carries no charge, so any process may cancel or complete it, and its owner may die.
 *   (C) Each claim has a unique id, which looks like neither an empty slot nor a likely state. So a
 *       CAS that finds the expected claim proves that the claim has existed since it was first
 *       read, even if that read was torn.
 *
 * A claim becomes occupied only after a scan that began after the claim and left no duplicate. Of
 * two duplicate claims, the later one's scan sees the earlier, and cancels one of them. That
 * ensures (A). The claim and the scan's loads must be sequentially consistent, or each claimant
 * could miss the other.
 *
 * Between duplicates the lower address wins, and the loser helps to complete the winner. So racing
 * inserts of one key cannot livelock.
 */
#include "table/insert.h"

/* Below this load a key goes to its primary group, where one cache miss finds it. */
#define GROUP_CROWDED 5

/* A claim id holds, from the high bits down: this mark, the counter's index and its value. */
#define CLAIM_ID_MARK     (UINT64_C(0xb) << 60)
#define CLAIM_NUMBER_BITS 56

struct groups {
    struct shared_pair *primary;
    struct shared_pair *alternate;
};

static struct groups groups_of(const struct table *table, uint64_t fingerprint)
{
    return (struct groups){table_primary_group(table, fingerprint),
                           table_alternate_group(table, fingerprint)};
}

static struct shared_pair *candidate(struct groups groups, int index)
{
    return index < GROUP_SLOTS ? groups.primary + index : groups.alternate + (index - GROUP_SLOTS);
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

struct group_load {
    int taken;
    const struct slot_ref *empty;
    const struct slot_ref *expired;
};

static struct group_load group_load_of(const struct probe *probe, int first)
{
    struct group_load load = {0};

    for (int i = first + GROUP_SLOTS - 1; i >= first; i--) {
        enum slot_kind kind = tag_kind(probe->places[i].seen.tag);
        if (probe->live[i] || kind == SLOT_CLAIMED)
            load.taken++;
        else if (kind == SLOT_OCCUPIED)
            load.expired = &probe->places[i];
        else
            load.empty = &probe->places[i];
    }
    return load;
}

/* Prefers empty slots to expired ones, so that a key that returns still has its slot. */
const struct slot_ref *probe_choose_free(const struct probe *probe)
{
    struct group_load primary = group_load_of(probe, 0);
    struct group_load alternate = group_load_of(probe, GROUP_SLOTS);
    bool uses_alternate = primary.taken >= GROUP_CROWDED ? alternate.taken < primary.taken
                                                         : !primary.empty && alternate.empty &&
                                                               alternate.taken < GROUP_CROWDED;
    struct group_load chosen = uses_alternate ? alternate : primary;

    return chosen.empty ? chosen.empty : chosen.expired;
}

static uint64_t next_claim_id(const struct table *table, uint64_t fingerprint)
{
    uint64_t counter = (fingerprint >> 8) % CLAIM_COUNTERS;
    uint64_t number = shared_increment(&table->claim_counters[counter].next);

    return CLAIM_ID_MARK | counter << CLAIM_NUMBER_BITS | low_bits(number, CLAIM_NUMBER_BITS);
}

bool table_claim(const struct table *table, uint64_t fingerprint, struct slot_ref *ref)
{
    uint64_t epoch = (ref->seen.tag + TAG_EPOCH_ONE) & TAG_EPOCH;
    struct pair claim = {fingerprint | epoch | SLOT_CLAIMED, next_claim_id(table, fingerprint)};

    if (!cas128(ref->slot, ref->seen, claim))
        return false;
    ref->seen = claim;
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
        bool is_duplicate = tag_is(other.seen.tag, fingerprint, SLOT_CLAIMED);
        if (tag_is(other.seen.tag, fingerprint, SLOT_OCCUPIED) ||
            (is_duplicate && slot < claim.slot)) {
            slot_clear(claim); /* (B) */
            return false;
        }
        if (is_duplicate && !slot_clear(other))
            return false; /* the other claim may have just been completed */
    }
    return true;
}
