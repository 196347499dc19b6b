/* Quick guesses at where a key is. Nothing is decided by them, so they may race with anything: a
 * prefetch cannot fault, and a vector load only picks the slot that is then read.
 */
#pragma once

#include "table/table.h"

/* Beyond this a table outgrows a core's first cache. */
#define TABLE_CACHED_GROUPS 256

/* Where a table is, or was, for a caller that has not yet made sure that it is mapped. */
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

/* A branch for each slot would mostly be guessed wrong. */
#if defined(__SSE2__) && !defined(RATEMAP_SANITIZED) && !defined(RATEMAP_SCHEDULED)
#include <emmintrin.h>

/* Two bits for each slot whose tag shares bits 16 to 31 with the fingerprint. */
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

/* False if the key is absent, and for one in tens of thousands that are not. */
static ALWAYS_INLINE bool table_find_fast(const struct table *table, uint64_t fingerprint,
                                          struct slot_ref *place)
{
    struct shared_pair *group = table_primary_group(table, fingerprint);
    unsigned matches = group_matches(group, fingerprint);

    if (unlikely(!matches)) {
        group = table_alternate_group(table, fingerprint);
        matches = group_matches(group, fingerprint);
        if (!matches)
            return false;
    }
    place->slot = (struct shared_pair *)(void *)((uint64_t *)(void *)group +
                                                 (unsigned)__builtin_ctz(matches));
    place->seen = pair_load(place->slot);
    return tag_is(place->seen.tag, fingerprint, SLOT_OCCUPIED);
}
#else
static ALWAYS_INLINE bool table_find_fast(const struct table *table, uint64_t fingerprint,
                                          struct slot_ref *place)
{
    *place = table_find(table, fingerprint);
    return place->slot;
}
#endif
