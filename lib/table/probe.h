/* A private copy of the sixteen slots that a key may use, and the choice of a free one. */
#pragma once

#include "table/group_scan.h"

enum { CANDIDATES = 2 * GROUP_SLOTS };

#define ALL_CANDIDATES ((1U << CANDIDATES) - 1)

/* Below this load a key goes to its primary group, where one cache miss finds it. */
#define GROUP_CROWDED 5

/* The primary group comes first, also in a slot_set. */
struct probe {
    struct shared_pair *groups[2];
    alignas(16) struct pair seen[CANDIDATES];
};

static ALWAYS_INLINE void probe_read(struct probe *probe, const struct table *table,
                                     uint64_t fingerprint)
{
    probe->groups[0] = table_primary_group(table, fingerprint);
    probe->groups[1] = table_alternate_group(table, fingerprint);
    group_copy(probe->seen, probe->groups[0]);
    group_copy(probe->seen + GROUP_SLOTS, probe->groups[1]);
    group_scan_fence();
}

static ALWAYS_INLINE struct shared_pair *candidate(struct shared_pair *const groups[2],
                                                   unsigned index)
{
    return groups[index / GROUP_SLOTS] + index % GROUP_SLOTS;
}

static ALWAYS_INLINE struct slot_ref probe_slot(const struct probe *probe, unsigned index)
{
    return (struct slot_ref){candidate(probe->groups, index), probe->seen[index]};
}

static inline bool probe_is_unchanged(const struct probe *probe)
{
    for (unsigned i = 0; i < CANDIDATES; i++) {
        if (!pair_is_unchanged(probe_slot(probe, i).slot, probe->seen[i]))
            return false;
    }
    return true;
}

static ALWAYS_INLINE slot_set probe_slots_of_kind(const struct probe *probe, enum slot_kind kind)
{
    return copy_slots_of_kind(probe->seen, kind) |
           copy_slots_of_kind(probe->seen + GROUP_SLOTS, kind) << GROUP_SLOTS;
}

/* Returns the slots that have this fingerprint, of whatever kind. */
static ALWAYS_INLINE slot_set probe_slots_of_key(const struct probe *probe, uint64_t fingerprint)
{
    slot_set slots = group_candidates(probe->seen, fingerprint) |
                     group_candidates(probe->seen + GROUP_SLOTS, fingerprint) << GROUP_SLOTS;

    for (slot_set left = slots; unlikely(left); left = without_first(left)) {
        if (fingerprint_of(probe->seen[first_slot(left)].tag) != fingerprint)
            slots ^= 1U << first_slot(left);
    }
    return slots;
}

/* The slot is NULL if the set is empty. */
static ALWAYS_INLINE struct slot_ref probe_first(const struct probe *probe, slot_set slots)
{
    return slots ? probe_slot(probe, first_slot(slots)) : (struct slot_ref){NULL, {0, 0}};
}

static inline struct slot_ref probe_find(const struct probe *probe, uint64_t fingerprint,
                                         enum slot_kind kind)
{
    return probe_first(probe,
                       probe_slots_of_key(probe, fingerprint) & probe_slots_of_kind(probe, kind));
}

/* Counts the slots of each group in its own byte. Baseline x86-64 has no instruction for this. */
static inline unsigned count_by_group(slot_set slots)
{
    unsigned by_twos = slots - (slots >> 1 & 0x5555);
    unsigned by_fours = (by_twos & 0x3333) + (by_twos >> 2 & 0x3333);

    return (by_fours + (by_fours >> 4)) & 0x0f0f;
}

/* Returns the free slots that a new key should take the first of, or none. `taken` are the claims
 * and the live keys. Empty slots come before expired ones, so that a key that returns still has its
 * slot. */
static ALWAYS_INLINE slot_set best_free_slots(slot_set taken, slot_set occupied)
{
    const slot_set primary = WHOLE_GROUP, alternate = WHOLE_GROUP << GROUP_SLOTS;
    slot_set empty = ~(taken | occupied);
    unsigned primary_load = count_by_group(taken) & WHOLE_GROUP;
    unsigned alternate_load = count_by_group(taken) >> GROUP_SLOTS;
    bool is_crowded = primary_load >= GROUP_CROWDED;
    bool only_alternate_has_empty = !(empty & primary) & !!(empty & alternate);

    /* These have no branches, because the outcome is random. */
    bool uses_alternate =
        (is_crowded & (alternate_load < primary_load)) |
        (only_alternate_has_empty & !is_crowded & (alternate_load < GROUP_CROWDED));
    slot_set group = primary << (uses_alternate ? GROUP_SLOTS : 0);

    return group & (empty & group ? empty : ~taken);
}
