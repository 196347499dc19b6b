/* One policy's keys: a lock-free hash table of 16-byte slots that change only by CAS.
 *
 * A slot's tag identifies the key that owns its state. The two change together, so a CAS on a slot
 * that has since been reused fails. A key may be in either of two groups, both derived from its
 * fingerprint. There is no sweeper: an expired key keeps its slot until another key needs it.
 * lookup.h finds a key, and insert.h inserts one.
 */
#pragma once

#include <stddef.h>

#include "base/atomic.h"
#include "base/compiler.h"
#include "base/hash.h"

#define GROUP_SLOTS 8

/* A tag holds, from the high bits down: 56 bits of fingerprint, 5 of epoch and 3 of kind. The epoch
 * counts the slot's claims, so a reader notices a key that was removed and inserted again between
 * two loads (ABA). */
#define TAG_FINGERPRINT (~UINT64_C(0xff))
#define TAG_EPOCH       UINT64_C(0xf8)
#define TAG_EPOCH_ONE   UINT64_C(0x08)
#define TAG_KIND        UINT64_C(0x07)

/* These numbers are stored in regions. */
enum slot_kind {
    SLOT_EMPTY = 0,
    SLOT_CLAIMED = 1,  /* the state is the claim id */
    SLOT_OCCUPIED = 2, /* the state is the algorithm's */

    /* These occur only in the old table of a migration, and keep the key's last state. */
    SLOT_FROZEN = 3,
    SLOT_MOVED = 4,
};

/* Claim ids come from several counters, so that insertions do not contend for one word. */
#define CLAIM_COUNTERS 16

struct claim_counter {
    alignas(64) shared_word next;
};

struct table {
    struct shared_pair *slots;
    uint64_t groups;    /* at least 2 */
    shared_word *cells; /* the slots' side records */
    uint64_t cells_per_slot;
    struct claim_counter *claim_counters;
};

/* A slot, and the value that was read from it. */
struct slot_ref {
    struct shared_pair *slot;
    struct pair seen;
};

/* The load factor is 50% at `keys`. A table for fewer than 10,000 keys gets extra room, because its
 * groups fill less evenly. */
static inline uint64_t table_groups_for(uint64_t keys)
{
    uint64_t with_slack =
        divide_up(2 * keys, GROUP_SLOTS) + min_u64(divide_up(keys, GROUP_SLOTS), 32);
    return max_u64(2 * keys / GROUP_SLOTS, min_u64(with_slack, 2 * 10000 / GROUP_SLOTS));
}

static inline uint64_t table_bytes(uint64_t groups, uint64_t cells_per_slot)
{
    return groups * GROUP_SLOTS *
           (sizeof(struct shared_pair) + cells_per_slot * sizeof(shared_word));
}

static inline struct table table_at(void *memory, uint64_t groups, uint64_t cells_per_slot,
                                    struct claim_counter *claim_counters)
{
    struct shared_pair *slots = memory;
    void *cells = slots + groups * GROUP_SLOTS;
    return (struct table){slots, groups, cells, cells_per_slot, claim_counters};
}

static inline uint64_t fingerprint_of(uint64_t hash)
{
    return hash & TAG_FINGERPRINT;
}

static inline uint64_t key_fingerprint(const uint8_t *secret, const void *key, size_t length)
{
    return fingerprint_of(hash_key(secret, key, length));
}

static inline enum slot_kind tag_kind(uint64_t tag)
{
    return (enum slot_kind)(tag & TAG_KIND);
}

/* The epoch bits of the tag that replaces this one. */
static inline uint64_t tag_next_epoch(uint64_t tag)
{
    return (tag + TAG_EPOCH_ONE) & TAG_EPOCH;
}

static inline bool tag_is(uint64_t tag, uint64_t fingerprint, enum slot_kind kind)
{
    return (tag & ~TAG_EPOCH) == (fingerprint | kind);
}

static inline struct shared_pair *table_primary_group(const struct table *table,
                                                      uint64_t fingerprint)
{
    return table->slots + multiply_high(fingerprint, table->groups) * GROUP_SLOTS;
}

/* Always differs from the primary group. */
static inline struct shared_pair *table_alternate_group(const struct table *table,
                                                        uint64_t fingerprint)
{
    uint64_t group = multiply_high(fibonacci_hash(fingerprint), table->groups - 1);
    group += group >= multiply_high(fingerprint, table->groups);
    return table->slots + group * GROUP_SLOTS;
}

/* A group is two cache lines. */
static ALWAYS_INLINE void group_prefetch(const struct shared_pair *group)
{
    __builtin_prefetch(group);
    __builtin_prefetch(group + GROUP_SLOTS / 2);
}

static ALWAYS_INLINE void table_prefetch(const struct table *table, uint64_t fingerprint)
{
    group_prefetch(table_primary_group(table, fingerprint));
    group_prefetch(table_alternate_group(table, fingerprint));
}

static inline shared_word *table_cells(const struct table *table, const struct shared_pair *slot)
{
    return table->cells + (size_t)(slot - table->slots) * table->cells_per_slot;
}

static inline uint64_t table_slot_count(const struct table *table)
{
    return table->groups * GROUP_SLOTS;
}

static inline struct slot_ref table_slot_ref(const struct table *table, uint64_t index)
{
    return (struct slot_ref){&table->slots[index], pair_load(&table->slots[index])};
}

/* Returns the slot's value with a new state. A claimed slot becomes occupied. */
static inline struct pair slot_with_state(struct slot_ref ref, uint64_t state)
{
    return (struct pair){(ref.seen.tag & ~TAG_KIND) | SLOT_OCCUPIED, state};
}

/* Keeps the key and its state, and updates `ref`. */
static inline bool slot_set_kind(struct slot_ref *ref, enum slot_kind kind)
{
    struct pair marked = {(ref->seen.tag & ~TAG_KIND) | kind, ref->seen.state};

    if (!cas128(ref->slot, ref->seen, marked))
        return false;
    ref->seen = marked;
    return true;
}

static inline bool slot_clear(struct slot_ref ref)
{
    return cas128(ref.slot, ref.seen, (struct pair){ref.seen.tag & TAG_EPOCH, 0});
}
