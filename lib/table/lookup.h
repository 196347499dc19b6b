/* Finds a key's slot, and prefetches its groups. */
#pragma once

#include "table/group_scan.h"

/* A table with more groups does not fit in the L1 cache. */
#define TABLE_CACHED_GROUPS 256

/* A table's address for prefetching. It is read outside RCU, so it may be stale or unmapped. */
struct table_hint {
    struct shared_pair *_Atomic slots;
    _Atomic uint64_t groups;
};

static inline void table_hint_set(struct table_hint *hint, const struct table *table)
{
    atomic_store(&hint->slots, table->slots);
    atomic_store(&hint->groups, table->groups);
}

enum prefetch_reach { PRIMARY_GROUP, BOTH_GROUPS };

static ALWAYS_INLINE void table_hint_prefetch(const struct table_hint *hint, uint64_t fingerprint,
                                              enum prefetch_reach reach)
{
    struct table table = {.slots = atomic_load_explicit(&hint->slots, memory_order_relaxed),
                          .groups = atomic_load_explicit(&hint->groups, memory_order_relaxed)};

    if (table.groups <= TABLE_CACHED_GROUPS)
        return;
    group_prefetch(table_primary_group(&table, fingerprint));
    if (reach == BOTH_GROUPS)
        group_prefetch(table_alternate_group(&table, fingerprint));
}

static ALWAYS_INLINE struct slot_ref group_find(struct shared_pair *group, uint64_t fingerprint)
{
    for (uint64_t left = group_matches(group, fingerprint); likely(left);) {
        unsigned bit = (unsigned)__builtin_ctzll(left);
        struct shared_pair *slot = (void *)((char *)group + bit * (sizeof *slot / MATCH_BITS));
        uint64_t tag = shared_load(&slot->tag);

        if (likely(tag_is(tag, fingerprint, SLOT_OCCUPIED)))
            return (struct slot_ref){slot, {tag, shared_load(&slot->state)}};
        left ^= low_bits(UINT64_MAX, MATCH_BITS) << bit;
    }
    group_scan_fence();
    return (struct slot_ref){NULL, {0, 0}};
}

/* The slot is NULL if the key was absent at some instant during the call. That holds because a key
 * changes slots only by leaving the table first. */
static ALWAYS_INLINE struct slot_ref table_find(const struct table *table, uint64_t fingerprint)
{
    struct slot_ref ref = group_find(table_primary_group(table, fingerprint), fingerprint);

    return likely(ref.slot) ? ref
                            : group_find(table_alternate_group(table, fingerprint), fingerprint);
}
