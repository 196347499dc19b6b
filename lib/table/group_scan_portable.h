/* The functions of group_scan.h, with one atomic load at a time. */
#pragma once

#include "table/slot_set.h"

static inline slot_set group_candidates(const void *group, uint64_t fingerprint)
{
    (void)group, (void)fingerprint;
    return WHOLE_GROUP;
}

#define MATCH_BITS    1
#define group_matches group_candidates

static inline slot_set copy_slots_of_kind(const struct pair *copy, enum slot_kind kind)
{
    slot_set slots = 0;

    for (unsigned i = 0; i < GROUP_SLOTS; i++)
        slots |= (slot_set)(tag_kind(copy[i].tag) == kind) << i;
    return slots;
}

static inline void group_copy(struct pair *copy, const struct shared_pair *group)
{
    for (int i = 0; i < GROUP_SLOTS; i++)
        copy[i] = pair_load(&group[i]);
}

static inline void group_scan_fence(void)
{
}
