/* Lock-free insertion of a key. The caller chooses a slot from a probe, claims it, confirms the
 * claim, and finally replaces the claim with the key's first state by a CAS.
 *
 *   (A) At most one slot is occupied by a fingerprint.
 *   (B) A claim carries no charge, so any process may cancel or complete it, and its owner may die.
 *   (C) Each claim has a unique id, which looks like neither an empty slot nor a likely state. So a
 *       CAS that finds the expected claim proves that the claim has existed since it was first
 *       read, even if that read was torn.
 *
 * A claim becomes occupied only after a scan that began after the claim and left no duplicate. Of
 * two duplicate claims, the later one's scan sees the earlier, and cancels one of them. That
 * ensures (A). The claim's CAS is a full barrier, so the scan's loads come after it. With less,
 * each claimant could miss the other.
 *
 * Between duplicates the lower address wins, and the loser helps to complete the winner. So racing
 * inserts of one key cannot livelock.
 */
#pragma once

#include "table/probe.h"

/* A claim id holds, from the high bits down: this mark, the counter's index and its value. */
#define CLAIM_ID_MARK     (UINT64_C(0xb) << 60)
#define CLAIM_NUMBER_BITS 56

/* A key always uses the same counter, so the low bits of its ids differ too. */
static inline uint64_t next_claim_id(const struct table *table, uint64_t fingerprint)
{
    uint64_t counter = (fingerprint >> 8) % CLAIM_COUNTERS;
    uint64_t number = shared_increment(&table->claim_counters[counter].next);

    return CLAIM_ID_MARK | counter << CLAIM_NUMBER_BITS | low_bits(number, CLAIM_NUMBER_BITS);
}

/* Claims the slot if it is still as seen, and updates `ref`. */
static ALWAYS_INLINE bool table_claim(const struct table *table, uint64_t fingerprint,
                                      struct slot_ref *ref)
{
    uint64_t epoch = tag_next_epoch(ref->seen.tag);
    struct pair claim = {fingerprint | epoch | SLOT_CLAIMED, next_claim_id(table, fingerprint)};

    if (!cas128(ref->slot, ref->seen, claim))
        return false;
    ref->seen = claim;
    return true;
}

/* Whether a claim, by any process, may now receive a state. If not, restart the insertion. */
static ALWAYS_INLINE bool table_confirm_claim(const struct table *table, uint64_t fingerprint,
                                              struct slot_ref claim)
{
    struct shared_pair *groups[] = {table_primary_group(table, fingerprint),
                                    table_alternate_group(table, fingerprint)};
    slot_set left = group_candidates(groups[0], fingerprint) |
                    group_candidates(groups[1], fingerprint) << GROUP_SLOTS;

    for (; left; left = without_first(left)) {
        struct shared_pair *slot = candidate(groups, first_slot(left));
        if (likely(slot == claim.slot))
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
    group_scan_fence();
    return true;
}

/* Finds the key, or inserts it with a state of 0. The slot is NULL if there is no room. It never
 * evicts a key or steals a claim, so the table's owner must clear abandoned claims. */
static inline struct slot_ref table_find_or_insert(const struct table *table, uint64_t fingerprint)
{
    for (;;) {
        struct probe probe;

        probe_read(&probe, table, fingerprint);

        slot_set own = probe_slots_of_key(&probe, fingerprint);
        slot_set occupied = probe_slots_of_kind(&probe, SLOT_OCCUPIED);
        slot_set claimed = probe_slots_of_kind(&probe, SLOT_CLAIMED), duplicate = own & claimed;
        struct slot_ref claim = probe_first(
            &probe, duplicate ? duplicate : best_free_slots(occupied | claimed, occupied));
        if ((own & occupied) || !claim.slot)
            return probe_first(&probe, own & occupied);
        if ((duplicate || table_claim(table, fingerprint, &claim)) &&
            table_confirm_claim(table, fingerprint, claim))
            cas128(claim.slot, claim.seen, slot_with_state(claim, 0));
    }
}
