/* Examines the eight slots of a group at once, with SSE2 or NEON. A branch for each slot would
 * often be mispredicted.
 *
 * A vector load may race with any write, and is atomic only byte by byte. That is enough: a key's
 * fingerprint does not change while it has the slot, and a copy of a slot is always validated by a
 * CAS or by pair_is_unchanged. Sanitizers and the scheduler get the portable version.
 */
#pragma once

#include "table/slot_set.h"

#if (defined(__SSE2__) || defined(__aarch64__)) && !defined(RATEMAP_SANITIZED) &&                  \
    !defined(RATEMAP_SCHEDULED)

/* 16 bits of each tag. */
typedef uint16_t lanes __attribute__((vector_size(16), may_alias));

/* `low` has bits 0 to 15 of each tag, and `high` has bits 16 to 31. */
struct tag_lanes {
    lanes low, high;
};

#ifdef __SSE2__
#include <emmintrin.h>

static ALWAYS_INLINE struct tag_lanes tag_lanes_of(const void *group)
{
    const __m128i *slots = group;
    __m128i first = _mm_unpacklo_epi32(_mm_unpacklo_epi16(slots[0], slots[1]),
                                       _mm_unpacklo_epi16(slots[2], slots[3]));
    __m128i second = _mm_unpacklo_epi32(_mm_unpacklo_epi16(slots[4], slots[5]),
                                        _mm_unpacklo_epi16(slots[6], slots[7]));

    return (struct tag_lanes){(lanes)_mm_unpacklo_epi64(first, second),
                              (lanes)_mm_unpackhi_epi64(first, second)};
}

static ALWAYS_INLINE slot_set lanes_equal_to(lanes values, uint16_t wanted)
{
    return (slot_set)_mm_movemask_epi8(
        _mm_packs_epi16((__m128i)(values == wanted), _mm_setzero_si128()));
}

#define MATCH_BITS 2

static ALWAYS_INLINE uint64_t lanes_matching(lanes values, uint16_t wanted)
{
    return (unsigned)_mm_movemask_epi8((__m128i)(values == wanted));
}
#else
#include <arm_neon.h>

/* Each load takes four slots, and puts the tags in the even lanes and the states in the odd. */
static ALWAYS_INLINE struct tag_lanes tag_lanes_of(const void *group)
{
    uint16x8x4_t first = vld4q_u16(group), second = vld4q_u16((const uint16_t *)group + 32);

    return (struct tag_lanes){(lanes)vuzp1q_u16(first.val[0], second.val[0]),
                              (lanes)vuzp1q_u16(first.val[1], second.val[1])};
}

static ALWAYS_INLINE slot_set lanes_equal_to(lanes values, uint16_t wanted)
{
    return vaddvq_u16((uint16x8_t)(values == wanted) & (uint16x8_t){1, 2, 4, 8, 16, 32, 64, 128});
}

#define MATCH_BITS 8

static ALWAYS_INLINE uint64_t lanes_matching(lanes values, uint16_t wanted)
{
    return (uint64_t)vget_lane_u64(vreinterpret_u64_u8(vmovn_u16((uint16x8_t)(values == wanted))),
                                   0);
}
#endif

/* Returns the slots that may have this fingerprint, in a group or in a copy of one. */
static ALWAYS_INLINE slot_set group_candidates(const void *group, uint64_t fingerprint)
{
    return lanes_equal_to(tag_lanes_of(group).high, (uint16_t)(fingerprint >> 16));
}

/* The same with MATCH_BITS bits for each slot, which is ready a few cycles sooner. */
static ALWAYS_INLINE uint64_t group_matches(const void *group, uint64_t fingerprint)
{
    return lanes_matching(tag_lanes_of(group).high, (uint16_t)(fingerprint >> 16));
}

static ALWAYS_INLINE slot_set copy_slots_of_kind(const struct pair *copy, enum slot_kind kind)
{
    return lanes_equal_to(tag_lanes_of(copy).low & (uint16_t)TAG_KIND, (uint16_t)kind);
}

/* `copy` is aligned like the group. */
static ALWAYS_INLINE void group_copy(struct pair *copy, const struct shared_pair *group)
{
#pragma GCC unroll 8
    for (int i = 0; i < GROUP_SLOTS; i++)
        ((lanes *)(void *)copy)[i] = ((const lanes *)(const void *)group)[i];
}

/* Keeps the scans so far before later loads, as if they had been acquire loads. */
static ALWAYS_INLINE void group_scan_fence(void)
{
    atomic_thread_fence(memory_order_acquire);
}
#else
#include "table/group_scan_portable.h"
#endif
