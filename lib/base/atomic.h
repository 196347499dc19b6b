/* Atomic operations. Every access to memory that other processes change goes through this file,
 * except for the vector loads of table/group_scan.h and the counters of per_cpu.h.
 *
 * All but shared_store_relaxed are sequentially consistent. The protocols need that only where they
 * say so, but it costs nothing extra: a load is a plain load on x86-64 and an acquire load on
 * arm64, and a CAS is a full barrier on both.
 */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/integer.h"

#if defined(__x86_64__) && !defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16)
#error "build with -mcx16"
#endif
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a lock would be private to one process");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the region's format is little-endian");

typedef _Atomic uint64_t shared_word;

/* Hooks that run before each access. The deterministic scheduler (tests/concurrency/scheduler)
 * switches between callers in them. In other builds they are empty. */
#ifdef RATEMAP_SCHEDULED
void before_load(const shared_word *word);
void before_write(const shared_word *word);
void before_cas128(const shared_word *first, bool keeps_first);
#else
#define before_load(word)                 ((void)0)
#define before_write(word)                ((void)0)
#define before_cas128(first, keeps_first) ((void)0)
#endif

static inline uint64_t shared_load(const shared_word *word)
{
    before_load(word);
    return atomic_load(word);
}

static inline void shared_store(shared_word *word, uint64_t value)
{
    before_write(word);
    atomic_store(word, value);
}

/* For a word whose readers need no order, such as one under a checksum. It avoids the full barrier
 * of shared_store. */
static inline void shared_store_relaxed(shared_word *word, uint64_t value)
{
    before_write(word);
    atomic_store_explicit(word, value, memory_order_relaxed);
}

static inline bool shared_cas(shared_word *word, uint64_t expected, uint64_t desired)
{
    before_write(word);
    return atomic_compare_exchange_strong(word, &expected, desired);
}

/* Returns the previous value. */
static inline uint64_t shared_add(shared_word *word, uint64_t amount)
{
    before_write(word);
    return atomic_fetch_add(word, amount);
}

static inline uint64_t shared_increment(shared_word *word)
{
    return shared_add(word, 1);
}

static inline void shared_set_bits(shared_word *word, uint64_t bits)
{
    before_write(word);
    atomic_fetch_or(word, bits);
}

/* Returns the previous value. */
static inline uint64_t shared_fetch_and_clear(shared_word *word)
{
    before_write(word);
    return atomic_exchange(word, 0);
}

static inline void shared_store_max(shared_word *word, uint64_t least)
{
    for (uint64_t seen; (seen = shared_load(word)) < least;)
        shared_cas(word, seen, least);
}

/* Two words that change together, by a 128-bit CAS. */
struct shared_pair {
    alignas(16) shared_word tag;
    shared_word state;
};

struct pair {
    uint64_t tag;
    uint64_t state;
};

/* The result may be torn. Act on it only through cas128, or after pair_is_unchanged. */
static inline struct pair pair_load(const struct shared_pair *pair)
{
    uint64_t tag = shared_load(&pair->tag);
    return (struct pair){tag, shared_load(&pair->state)};
}

/* Validates a pair_load. The tag is read last, so its two reads enclose both reads of the state.
 * The tag changes whenever the state's meaning does, so an unchanged tag rules out a torn read. */
static inline bool pair_is_unchanged(const struct shared_pair *pair, struct pair seen)
{
    return shared_load(&pair->state) == seen.state && shared_load(&pair->tag) == seen.tag;
}

/* The __sync builtin is inlined. The C11 call goes through libatomic, which may take a per-process
 * lock. The library is linked without libatomic, so any use of it fails the build. */
static inline bool cas128(struct shared_pair *pair, struct pair expected, struct pair desired)
{
    typedef uint128 __attribute__((may_alias)) both_words;

    before_cas128(&pair->tag, expected.tag == desired.tag);
    return __sync_bool_compare_and_swap((both_words *)pair,
                                        (uint128)expected.state << 64 | expected.tag,
                                        (uint128)desired.state << 64 | desired.tag);
}
