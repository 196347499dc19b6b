/* The side record of `concurrency`: an array of 16-byte entries, one for each permit.
 *
 * The CAS on the slot decides, and the new state describes one pending write to one entry. The
 * caller, or the next process to use the key, then performs that write.
 *
 *   (A) Only the CAS on the slot acquires, renews or releases a permit. If a renewal races with a
 *       request that finds the same permit expired, only one succeeds.
 *   (B) An entry is written only while the slot's state describes that write. A state is settled
 *       before it is replaced, even by another key's.
 *   (C) An entry is written by a CAS from a value read while (B) held, which increments the entry's
 *       write count. The state cannot change until that value is gone, so a late write fails.
 *   (D) Every new state has a new version. So entries that are read between two equal reads of the
 *       slot form one consistent array.
 *
 * A migrating array is copied entry by entry, by the same rules. The memory order is as in
 * log_ring.h: the loads of slot, entry and slot stay in that order, and an entry's write is visible
 * after the CAS that described it.
 */
#pragma once

#include "algorithm/algorithm.h"
#include "algorithm/time_cell.h"
#include "base/hash.h"

#define WORDS_PER_ENTRY   2
#define ENTRY_AMOUNT_BITS 14
#define ENTRY_AMOUNT_MAX  ((UINT64_C(1) << ENTRY_AMOUNT_BITS) - 1)

/* Stored as a pair. The tag holds the id above the amount, and the state is a time cell with the
 * expiry. */
struct permit_entry {
    uint64_t id; /* 0 for a forced charge, which cannot be released */
    uint64_t amount;
    uint64_t expiry_us;
};

/* These numbers are stored in regions. */
enum entry_write {
    WRITE_ACQUIRE = 0, /* sets a new id, the amount and a new expiry */
    WRITE_RENEW = 1,   /* sets the amount and a new expiry */
    WRITE_SHRINK = 2,
    WRITE_COPY = 3, /* copies every entry from the key's old table */
};

/* The state's fields, from the low bits up. */
struct permit_state {
    uint64_t extent; /* entries from here on are free, whatever they contain */
    uint64_t index;  /* the entry to write; none unless it is below `extent` */
    uint64_t amount;
    enum entry_write write;
    uint64_t parity; /* the low bit of that entry's write count after the write */
    uint64_t version;
};

static inline uint64_t permit_array_length(const struct params *params)
{
    return params->cells / WORDS_PER_ENTRY;
}

static inline void permit_array_set_cells(struct params *params, uint64_t cells)
{
    params->cells = cells;
    params->window.count_bits = bits_for(permit_array_length(params));
}

static inline struct shared_pair *permit_array_at(shared_word *cells, uint64_t index)
{
    return (struct shared_pair *)(void *)cells + index;
}

static inline struct permit_entry entry_unpack(struct pair pair)
{
    return (struct permit_entry){pair.tag >> ENTRY_AMOUNT_BITS, pair.tag & ENTRY_AMOUNT_MAX,
                                 cell_time_us(pair.state)};
}

static inline struct pair entry_rewritten(struct pair old, struct permit_entry entry)
{
    return (struct pair){entry.id << ENTRY_AMOUNT_BITS | entry.amount,
                         cell_rewritten(old.state, entry.expiry_us)};
}

static inline uint64_t permit_state_pack(const struct params *params, struct permit_state fields)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = (fields.version << 1 | fields.parity) << 2 | fields.write;
    return ((high << ENTRY_AMOUNT_BITS | fields.amount) << bits | fields.index) << bits |
           fields.extent;
}

static inline struct permit_state permit_state_unpack(const struct params *params, uint64_t state)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = state >> (2 * bits + ENTRY_AMOUNT_BITS);

    return (struct permit_state){
        .extent = min_u64(low_bits(state, bits), permit_array_length(params)),
        .index = low_bits(state >> bits, bits),
        .amount = state >> 2 * bits & ENTRY_AMOUNT_MAX,
        .write = (enum entry_write)(high & 3),
        .parity = high >> 2 & 1,
        .version = high >> 3,
    };
}

/* A state whose index is at or beyond `extent` has no pending write, and so is already settled. */
static inline uint64_t permit_array_next_state(const struct params *params, struct record record,
                                               struct permit_state fields)
{
    if (fields.index < fields.extent)
        fields.parity = ~shared_load(&permit_array_at(record.cells, fields.index)->state) & 1;
    fields.version = permit_state_unpack(params, record.state).version + 1;
    return permit_state_pack(params, fields);
}

/* Adding 1 to NONCES - 1 to the version's top bits gives an acquisition another id. The low bits
 * still count every change, so no acquisition without a nonce reaches the same state. */
enum { NONCE_BITS = 4, NONCES = 1 << NONCE_BITS };

static inline uint64_t permit_state_with_nonce(uint64_t state, uint64_t nonce)
{
    return state + (nonce << (64 - NONCE_BITS));
}

/* Returns the entry after the pending write of `state`. All helpers derive the same id. Another
 * permit gets the same id with probability 2^-49. */
static inline struct permit_entry entry_after_write(const struct params *params, uint64_t state,
                                                    struct pair old, uint64_t now)
{
    struct permit_state fields = permit_state_unpack(params, state);
    struct permit_entry entry = entry_unpack(old);

    entry.amount = fields.amount;
    if (fields.write != WRITE_SHRINK)
        entry.expiry_us = round_up_to_us(now + params->window_ns);
    if (fields.write == WRITE_ACQUIRE) {
        const uint64_t history[] = {params->salt, state, old.tag, old.state};
        bool has_id = fields.index < params->capacity;
        entry.id = has_id ? hash_checksum(history, sizeof history) >> ENTRY_AMOUNT_BITS | 1 : 0;
    }
    return entry;
}

/* `index` must be below the extent. An unsettled state is read as if it were settled now. */
static inline struct permit_entry permit_array_get(const struct params *params,
                                                   struct record record, struct permit_state fields,
                                                   uint64_t now, uint64_t index)
{
    struct pair stored = pair_load(permit_array_at(record.cells, index));

    if (unlikely(index == fields.index) && (stored.state & 1) != fields.parity)
        return entry_after_write(params, record.state, stored, now);
    return entry_unpack(stored);
}

static inline bool permit_array_is_copying(const struct params *params, uint64_t state)
{
    return permit_state_unpack(params, state).write == WRITE_COPY;
}

static inline bool permit_array_is_settled(const struct params *params, struct record record)
{
    struct permit_state fields = permit_state_unpack(params, record.state);

    return fields.write != WRITE_COPY &&
           (fields.index >= fields.extent ||
            (shared_load(&permit_array_at(record.cells, fields.index)->state) & 1) ==
                fields.parity);
}

/* On return, either `seen` is settled or the slot has changed. */
static inline void permit_array_settle(const struct params *params, struct shared_pair *slot,
                                       struct pair seen, shared_word *cells, uint64_t now)
{
    struct permit_state fields = permit_state_unpack(params, seen.state);
    if (fields.index >= fields.extent)
        return;

    struct shared_pair *entry = permit_array_at(cells, fields.index);
    struct pair old = pair_load(entry);
    if ((old.state & 1) != fields.parity && pair_is_unchanged(slot, seen)) /* (B), (C) */
        cas128(entry, old, entry_rewritten(old, entry_after_write(params, seen.state, old, now)));
}

static inline void permit_array_copy(const struct params *params, struct shared_pair *slot,
                                     struct pair seen, shared_word *cells,
                                     struct migration_source source)
{
    struct permit_state fields = permit_state_unpack(params, seen.state);
    uint64_t old_extent = permit_state_unpack(source.params, source.record.state).extent;

    for (uint64_t index = 0; index < fields.extent; index++) {
        struct pair copied = index < old_extent
                                 ? pair_load(permit_array_at(source.record.cells, index))
                                 : (struct pair){0};
        struct pair old = pair_load(permit_array_at(cells, index));
        if (!pair_is_unchanged(slot, seen)) /* (B), (C) */
            return;
        if (old.tag != copied.tag || cell_time_us(old.state) != cell_time_us(copied.state))
            cas128(permit_array_at(cells, index), old, entry_rewritten(old, entry_unpack(copied)));
    }
    fields.write = WRITE_SHRINK;
    fields.index = fields.extent;
    cas128(slot, seen, (struct pair){seen.tag, permit_state_pack(params, fields)});
}

/* A permit may have been issued under a longer `hold` than the current one. */
static inline bool permit_array_is_consistent(const struct params *params, struct record record,
                                              uint64_t now)
{
    struct permit_state fields = permit_state_unpack(params, record.state);

    for (uint64_t index = 0; index < fields.extent; index++) {
        if (permit_array_get(params, record, fields, now, index).expiry_us >
            round_up_to_us(now + PERIOD_MAX_NS))
            return false;
    }
    return permit_state_pack(params, fields) == record.state;
}
