/* The storage of `concurrency`: a row of 16-byte seats beside the slot, one for each permit.
 *
 * The slot's swap decides, and its new state orders one write to one seat. The caller or whoever
 * comes next then makes that write.
 *
 *   (A) Only the swap of the slot takes, renews or releases a permit. Of a renewal and a request
 *       that finds the same permit lapsed, only one can succeed.
 *   (B) A seat is written only while the slot's state orders it. A state is settled before it is
 *       replaced, even by another key's.
 *   (C) A write swaps out a value that was read while (B) held, and raises the seat's write count.
 *       The state cannot move on until that value is gone, so a late write fails.
 *   (D) Every order changes the version. Seats read between two equal readings of the slot are
 *       therefore one consistent ledger.
 *
 * A ledger that moves to another table is copied by the same rules, seat for seat. The memory order
 * is as in log_ring.h: the loads of slot, seat and slot again stay in that order, and a write is
 * seen after the swap that ordered it.
 */
#pragma once

#include "algorithm/algorithm.h"
#include "algorithm/time_cell.h"
#include "base/hash.h"

#define WORDS_PER_ENTRY   2
#define ENTRY_AMOUNT_BITS 14
#define ENTRY_AMOUNT_MAX  ((UINT64_C(1) << ENTRY_AMOUNT_BITS) - 1)

/* A seat's tag is the permit's name above its amount, and its state a cell with its expiry. */
struct permit_entry {
    uint64_t name; /* 0 for a charge that nobody can release */
    uint64_t amount;
    uint64_t expiry_us;
};

/* These numbers are stored in regions. */
enum entry_write {
    WRITE_ACQUIRE = 0, /* a new name, `amount`, and a full hold */
    WRITE_RENEW = 1,   /* `amount`, and a full hold */
    WRITE_SHRINK = 2,
    WRITE_COPY = 3, /* every seat, from the key's origin */
};

/* The state, from the low bits up. */
struct permit_state {
    uint64_t extent; /* seats from here on are free, whatever an earlier key left in them */
    uint64_t index;  /* the seat to write; none if it is not below `extent` */
    uint64_t amount;
    enum entry_write write;
    uint64_t parity; /* the low bit of that seat's write count once it is written */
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
    return (struct pair){entry.name << ENTRY_AMOUNT_BITS | entry.amount,
                         cell_rewritten(old.state, entry.expiry_us)};
}

static inline uint64_t permit_state_pack(const struct params *params, struct permit_state array)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = (array.version << 1 | array.parity) << 2 | array.write;
    return ((high << ENTRY_AMOUNT_BITS | array.amount) << bits | array.index) << bits |
           array.extent;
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

/* The next state. An order for a seat at `extent` or beyond is settled as it stands. */
static inline uint64_t permit_array_next_state(const struct params *params, struct record record,
                                               struct permit_state array)
{
    if (array.index < array.extent)
        array.parity = ~shared_load(&permit_array_at(record.cells, array.index)->state) & 1;
    array.version = permit_state_unpack(params, record.state).version + 1;
    return permit_state_pack(params, array);
}

/* What the order in `state` makes of its seat. Everybody who obeys it derives the same name, and
 * another permit gets that name with a chance of 2^-49. */
static inline struct permit_entry entry_after_write(const struct params *params, uint64_t state,
                                                    struct pair old, uint64_t now)
{
    struct permit_state array = permit_state_unpack(params, state);
    struct permit_entry entry = entry_unpack(old);

    entry.amount = array.amount;
    if (array.write != WRITE_SHRINK)
        entry.expiry_us = round_up_to_us(now + params->window_ns);
    if (array.write == WRITE_ACQUIRE) {
        const uint64_t history[] = {params->salt, state, old.tag, old.state};
        bool is_named = array.index < params->capacity;
        entry.name = is_named ? hash_checksum(history, sizeof history) >> ENTRY_AMOUNT_BITS | 1 : 0;
    }
    return entry;
}

/* `index` is below the extent. A state that has just been made is read as if settled now. */
static inline struct permit_entry permit_array_get(const struct params *params,
                                                   struct record record, struct permit_state array,
                                                   uint64_t now, uint64_t index)
{
    struct pair stored = pair_load(permit_array_at(record.cells, index));

    if (unlikely(index == array.index) && (stored.state & 1) != array.parity)
        return entry_after_write(params, record.state, stored, now);
    return entry_unpack(stored);
}

static inline bool permit_array_is_copying(const struct params *params, uint64_t state)
{
    return permit_state_unpack(params, state).write == WRITE_COPY;
}

static inline bool permit_array_is_settled(const struct params *params, struct record record)
{
    struct permit_state array = permit_state_unpack(params, record.state);

    return array.write != WRITE_COPY &&
           (array.index >= array.extent ||
            (shared_load(&permit_array_at(record.cells, array.index)->state) & 1) == array.parity);
}

/* On return `seen` is settled, or is no longer what the slot holds. */
static inline void permit_array_settle(const struct params *params, struct shared_pair *slot,
                                       struct pair seen, shared_word *cells, uint64_t now)
{
    struct permit_state array = permit_state_unpack(params, seen.state);
    if (array.index >= array.extent)
        return;

    struct shared_pair *entry = permit_array_at(cells, array.index);
    struct pair old = pair_load(entry);
    if ((old.state & 1) != array.parity && pair_is_unchanged(slot, seen)) /* (B), (C) */
        cas128(entry, old, entry_rewritten(old, entry_after_write(params, seen.state, old, now)));
}

static inline void permit_array_copy(const struct params *params, struct shared_pair *slot,
                                     struct pair seen, shared_word *cells,
                                     struct migration_source source)
{
    struct permit_state array = permit_state_unpack(params, seen.state);
    uint64_t old_extent = permit_state_unpack(source.params, source.record.state).extent;

    for (uint64_t index = 0; index < array.extent; index++) {
        struct pair copied = index < old_extent
                                 ? pair_load(permit_array_at(source.record.cells, index))
                                 : (struct pair){0};
        struct pair old = pair_load(permit_array_at(cells, index));
        if (!pair_is_unchanged(slot, seen)) /* (B), (C) */
            return;
        if (old.tag != copied.tag || cell_time_us(old.state) != cell_time_us(copied.state))
            cas128(permit_array_at(cells, index), old, entry_rewritten(old, entry_unpack(copied)));
    }
    array.write = WRITE_SHRINK;
    array.index = array.extent;
    cas128(slot, seen, (struct pair){seen.tag, permit_state_pack(params, array)});
}

/* A permit may date from a longer hold than today's. */
static inline bool permit_array_is_consistent(const struct params *params, struct record record,
                                              uint64_t now)
{
    struct permit_state array = permit_state_unpack(params, record.state);

    for (uint64_t index = 0; index < array.extent; index++) {
        if (permit_array_get(params, record, array, now, index).expiry_us >
            round_up_to_us(now + PERIOD_MAX_NS))
            return false;
    }
    return permit_state_pack(params, array) == record.state;
}
