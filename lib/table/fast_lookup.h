/* Prefetching and SIMD lookup for the fast path. Both may race with any write: a prefetch cannot
 * fault, and a vector load only chooses the slot that is then read atomically. */
#pragma once

#include "table/table.h"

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

/* Compares a whole group at once, because a branch for each slot would often be mispredicted. */
#if defined(__SSE2__) && !defined(RATEMAP_SANITIZED) && !defined(RATEMAP_SCHEDULED)
#include <emmintrin.h>

/* Returns a mask with two bits for each slot whose tag matches bits 16 to 31 of the fingerprint. */
static ALWAYS_INLINE unsigned group_matches(const struct shared_pair *group, uint64_t fingerprint)
{
    const __m128i *slots = (const __m128i *)(const void *)group;
    __m128i first = _mm_unpacklo_epi32(_mm_unpacklo_epi16(slots[0], slots[1]),
                                       _mm_unpacklo_epi16(slots[2], slots[3]));
    __m128i second = _mm_unpacklo_epi32(_mm_unpacklo_epi16(slots[4], slots[5]),
                                        _mm_unpacklo_epi16(slots[6], slots[7]));
    __m128i wanted = _mm_shuffle_epi32(
        _mm_shufflelo_epi16(_mm_cvtsi32_si128((int)(uint32_t)fingerprint), 0x55), 0);

    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi16(_mm_unpackhi_epi64(first, second), wanted));
}

/* Returns false if the key is absent, and also for one in tens of thousands of present keys. */
static ALWAYS_INLINE bool table_find_fast(const struct table *table, uint64_t fingerprint,
                                          struct slot_ref *ref)
{
    struct shared_pair *group = table_primary_group(table, fingerprint);
    unsigned matches = group_matches(group, fingerprint);

    if (unlikely(!matches)) {
        group = table_alternate_group(table, fingerprint);
        matches = group_matches(group, fingerprint);
        if (!matches)
            return false;
    }
    ref->slot = (struct shared_pair *)(void *)((uint64_t *)(void *)group +
                                               (unsigned)__builtin_ctz(matches));
    ref->seen = pair_load(ref->slot);
    return tag_is(ref->seen.tag, fingerprint, SLOT_OCCUPIED);
}
#else
static ALWAYS_INLINE bool table_find_fast(const struct table *table, uint64_t fingerprint,
                                          struct slot_ref *ref)
{
    *ref = table_find(table, fingerprint);
    return ref->slot;
}
#endif
