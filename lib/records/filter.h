/* The filter in front of the record table's index. One load shows that a key has no record.
 *
 * A word has six 10-bit tags, and a count of those that did not fit.
 *
 *   (A) Each record in the index is covered by a tag of its own or by the count. A writer adds the
 *       tag before it links the record, and removes it only after it has unlinked the record. If it
 *       dies in between, a tag is left over, which only slows a few keys.
 *
 * All accesses are sequentially consistent, because engine/override.c (A) needs that.
 */
#pragma once

#include "base/atomic.h"
#include "base/compiler.h"
#include "base/integer.h"

#define FILTER_TAG_BITS    10
#define FILTER_TAG_ONES    UINT64_C(0x0004010040100401)
#define FILTER_COUNT_SHIFT 60
#define FILTER_COUNT_MAX   15

struct filter {
    shared_word *words; /* NULL if the region has no record table */
    uint64_t count;
};

/* A record's type is in bits 8 to 10 of its fingerprint, so all its key's records share a tag. */
static ALWAYS_INLINE uint64_t filter_tag(uint64_t fingerprint)
{
    uint64_t tag = low_bits(fingerprint >> 16, FILTER_TAG_BITS);

    return tag + (tag == 0);
}

static ALWAYS_INLINE shared_word *filter_word(struct filter filter, uint64_t fingerprint)
{
    return &filter.words[(fingerprint >> 32) * filter.count >> 32];
}

/* Sets the top bit of each tag that equals `tag`. The lowest bit that is set is exact, but a higher
 * one may be a false match. */
static ALWAYS_INLINE uint64_t tags_equal_to(uint64_t word, uint64_t tag)
{
    uint64_t differences = word ^ tag * FILTER_TAG_ONES;

    return (differences - FILTER_TAG_ONES) & ~differences &
           FILTER_TAG_ONES << (FILTER_TAG_BITS - 1);
}

static ALWAYS_INLINE bool filter_may_contain(struct filter filter, uint64_t fingerprint)
{
    uint64_t word = shared_load(filter_word(filter, fingerprint));

    return (tags_equal_to(word, filter_tag(fingerprint)) | word >> FILTER_COUNT_SHIFT) != 0;
}

/* False proves that the key has at most one record. */
static ALWAYS_INLINE bool filter_may_contain_several(struct filter filter, uint64_t fingerprint)
{
    uint64_t word = shared_load(filter_word(filter, fingerprint));
    uint64_t found = tags_equal_to(word, filter_tag(fingerprint));

    return ((found & (found - 1)) | word >> FILTER_COUNT_SHIFT) != 0;
}

/* Adds or removes a tag. A count that has reached its maximum stays there. */
static inline void filter_update(struct filter filter, uint64_t fingerprint, bool adds)
{
    shared_word *word = filter_word(filter, fingerprint);
    uint64_t tag = filter_tag(fingerprint), old, next;

    do {
        old = next = shared_load(word);

        uint64_t found = tags_equal_to(old, adds ? 0 : tag), count = old >> FILTER_COUNT_SHIFT;
        if (found)
            next ^= tag << (__builtin_ctzll(found) - (FILTER_TAG_BITS - 1));
        else if (count < FILTER_COUNT_MAX && (adds || count > 0))
            next += (adds ? UINT64_C(1) : UINT64_MAX) << FILTER_COUNT_SHIFT;
    } while (!shared_cas(word, old, next));
}
