/* The sliding log's side record: a ring buffer of N timestamps, one for each unit of cost.
 *
 * A state and a timestamp do not fit in one CAS. So the CAS admits a request and reserves its
 * cells. The caller, or the next process to use the key, then writes the timestamp.
 *
 *   (A) Only the CAS on the slot admits. The timestamp only fixes when, during the call, the
 *       request counts as made. A later time never causes an excess.
 *   (B) A cell is written only while the slot's state marks it as fresh. A state is settled before
 *       it is replaced, even by another key's.
 *   (C) A cell is written by a CAS from a value read while (B) held, which increments the cell's
 *       write count. The state cannot change until that value is gone, so a late write fails.
 *   (D) Every admission and refund changes the version. So cells that are read between two equal
 *       reads of the slot form one consistent log.
 *
 * A migrating log is copied by the same rules, with all its entries marked fresh. Its source is
 * frozen, so all helpers write the same timestamps.
 *
 *   (C) and (D) need the loads of slot, cell and slot to stay in that order, and a cell's write to
 *       be visible after the CAS that reserved it. Acquire loads and release CASes are enough for
 *       both.
 */
#pragma once

#include "algorithm/algorithm.h"
#include "algorithm/time_cell.h"

#define RING_ENTRIES_BITS 16
#define RING_ENTRIES_MAX  ((UINT64_C(1) << RING_ENTRIES_BITS) - 1)

/* The state's fields, from the low bits up. The first two are count_bits wide. A key in debt has
 * more entries than cells; an entry without a cell has the oldest cell's timestamp. */
struct ring {
    uint64_t next;    /* the cell after the newest entry */
    uint64_t fresh;   /* how many of the newest entries may still lack a timestamp */
    uint64_t entries; /* the key's entries, including expired ones */
    uint64_t parity;  /* the newest cell's low bit once its timestamp is written */
    uint64_t version;
    bool is_copying; /* stored as a `fresh` above the number of cells */
};

static inline uint64_t ring_pack(const struct params *params, struct ring ring)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = (ring.version << 1 | ring.parity) << RING_ENTRIES_BITS | ring.entries;
    return (high << bits | (ring.is_copying ? params->cells + 1 : ring.fresh)) << bits | ring.next;
}

static inline struct ring ring_unpack(const struct params *params, uint64_t state)
{
    unsigned bits = params->window.count_bits;
    uint64_t fresh = low_bits(state >> bits, bits);
    uint64_t high = state >> 2 * bits;
    uint64_t entries = low_bits(high, RING_ENTRIES_BITS);

    return (struct ring){
        .next = min_u64(low_bits(state, bits), params->cells - 1),
        .fresh = min_u64(fresh, min_u64(entries, params->cells)),
        .entries = entries,
        .parity = high >> RING_ENTRIES_BITS & 1,
        .version = high >> (RING_ENTRIES_BITS + 1),
        .is_copying = fresh > params->cells,
    };
}

/* Returns the cell of an entry. Rank 0 is the newest. */
static inline uint64_t ring_index(const struct params *params, struct ring ring, uint64_t rank)
{
    rank = min_u64(rank, params->cells - 1);
    return (rank < ring.next ? ring.next : ring.next + params->cells) - 1 - rank;
}

static inline uint64_t ring_cell(const struct params *params, struct ring ring,
                                 const shared_word *cells, uint64_t rank)
{
    return shared_load(&cells[ring_index(params, ring, rank)]);
}

/* Returns the timestamp for fresh entries. It is rounded up, and never out of order. */
static inline uint64_t ring_stamp_us(const struct params *params, struct ring ring,
                                     const shared_word *cells, uint64_t now)
{
    uint64_t stamp_us = round_up_to_us(now);

    if (ring.fresh == min_u64(ring.entries, params->cells))
        return stamp_us;
    return max_u64(stamp_us, cell_time_us(ring_cell(params, ring, cells, ring.fresh)));
}

/* A single fresh entry is settled by its timestamp alone, so a cost of 1 needs only one CAS on the
 * slot. */
static inline bool ring_is_settled(const struct params *params, struct record record)
{
    struct ring ring = ring_unpack(params, record.state);

    if (ring.fresh != 1 || ring.is_copying)
        return ring.fresh == 0;
    return (ring_cell(params, ring, record.cells, 0) & 1) == ring.parity;
}

/* Returns false if the slot has changed. `time_us` must have been read before the call. */
static inline bool ring_write(const struct shared_pair *slot, struct pair seen, shared_word *cell,
                              uint64_t time_us)
{
    uint64_t old = shared_load(cell);

    if (!pair_is_unchanged(slot, seen)) /* (B), (C) */
        return false;
    if (cell_time_us(old) != time_us)
        shared_cas(cell, old, cell_rewritten(old, time_us));
    return true;
}

static inline void ring_finish(const struct params *params, struct shared_pair *slot,
                               struct pair seen)
{
    struct ring ring = ring_unpack(params, seen.state);

    ring.fresh = 0;
    ring.is_copying = false;
    cas128(slot, seen, (struct pair){seen.tag, ring_pack(params, ring)});
}

/* On return, either `seen` is settled or the slot has changed. */
static inline void ring_settle(const struct params *params, struct shared_pair *slot,
                               struct pair seen, shared_word *cells, uint64_t now)
{
    struct ring ring = ring_unpack(params, seen.state);
    if (ring.fresh == 0)
        return;

    /* The first write to the newest cell fixes the timestamp of all fresh entries. */
    shared_word *newest = &cells[ring_index(params, ring, 0)];
    uint64_t old = shared_load(newest);
    uint64_t stamp_us = ring_stamp_us(params, ring, cells, now);
    if ((old & 1) != ring.parity && pair_is_unchanged(slot, seen)) /* (B), (C) */
        shared_cas(newest, old, cell_rewritten(old, stamp_us));
    if (ring.fresh == 1)
        return;

    stamp_us = cell_time_us(shared_load(newest));
    for (uint64_t rank = 1; rank < ring.fresh; rank++) {
        if (!ring_write(slot, seen, &cells[ring_index(params, ring, rank)], stamp_us))
            return;
    }
    ring_finish(params, slot, seen);
}

static inline bool ring_is_copying(const struct params *params, uint64_t state)
{
    return ring_unpack(params, state).is_copying;
}

static inline void ring_copy(const struct params *params, struct shared_pair *slot,
                             struct pair seen, shared_word *cells, struct migration_source source)
{
    struct ring ring = ring_unpack(params, seen.state);
    struct ring old = ring_unpack(source.params, source.record.state);

    for (uint64_t rank = 0; rank < ring.fresh; rank++) {
        uint64_t time_us = 0;
        if (rank < old.entries)
            time_us = cell_time_us(ring_cell(source.params, old, source.record.cells, rank));
        if (!ring_write(slot, seen, &cells[ring_index(params, ring, rank)], time_us))
            return;
    }
    ring_finish(params, slot, seen);
}

static inline bool ring_is_consistent(const struct params *params, struct record record,
                                      uint64_t now)
{
    struct ring ring = ring_unpack(params, record.state);
    uint64_t newer_us = round_up_to_us(now);

    for (uint64_t rank = 0; rank < min_u64(ring.entries, params->cells); rank++) {
        uint64_t time_us = cell_time_us(ring_cell(params, ring, record.cells, rank));
        if (time_us > newer_us)
            return false;
        newer_us = time_us;
    }
    return ring_pack(params, ring) == record.state;
}
