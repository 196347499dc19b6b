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

#define WORDS_PER_SEAT   2
#define SEAT_AMOUNT_BITS 14
#define SEAT_AMOUNT_MAX  ((UINT64_C(1) << SEAT_AMOUNT_BITS) - 1)

/* A seat's tag is the permit's name above its amount, and its state a cell with its expiry. */
struct seat {
    uint64_t name; /* 0 for a charge that nobody can release */
    uint64_t amount;
    uint64_t expiry_us;
};

/* These numbers are stored in regions. */
enum seat_order {
    ORDER_TAKE = 0,  /* a new name, `amount`, and a full hold */
    ORDER_RENEW = 1, /* `amount`, and a full hold */
    ORDER_SHRINK = 2,
    ORDER_COPY = 3, /* every seat, from the key's origin */
};

/* The state, from the low bits up. */
struct ledger {
    uint64_t extent; /* seats from here on are free, whatever an earlier key left in them */
    uint64_t index;  /* the seat to write; none if it is not below `extent` */
    uint64_t amount;
    enum seat_order order;
    uint64_t parity; /* the low bit of that seat's write count once it is written */
    uint64_t version;
};

static inline uint64_t seat_count(const struct params *params)
{
    return params->cells / WORDS_PER_SEAT;
}

static inline void ledger_set_cells(struct params *params, uint64_t cells)
{
    params->cells = cells;
    params->window.count_bits = bits_for(seat_count(params));
}

static inline struct shared_pair *seat_at(shared_word *cells, uint64_t index)
{
    return (struct shared_pair *)(void *)cells + index;
}

static inline struct seat seat_unpack(struct pair pair)
{
    return (struct seat){pair.tag >> SEAT_AMOUNT_BITS, pair.tag & SEAT_AMOUNT_MAX,
                         cell_time_us(pair.state)};
}

static inline struct pair seat_rewritten(struct pair old, struct seat seat)
{
    return (struct pair){seat.name << SEAT_AMOUNT_BITS | seat.amount,
                         cell_rewritten(old.state, seat.expiry_us)};
}

static inline uint64_t ledger_pack(const struct params *params, struct ledger ledger)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = (ledger.version << 1 | ledger.parity) << 2 | ledger.order;
    return ((high << SEAT_AMOUNT_BITS | ledger.amount) << bits | ledger.index) << bits |
           ledger.extent;
}

static inline struct ledger ledger_unpack(const struct params *params, uint64_t state)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = state >> (2 * bits + SEAT_AMOUNT_BITS);

    return (struct ledger){
        .extent = min_u64(low_bits(state, bits), seat_count(params)),
        .index = low_bits(state >> bits, bits),
        .amount = state >> 2 * bits & SEAT_AMOUNT_MAX,
        .order = (enum seat_order)(high & 3),
        .parity = high >> 2 & 1,
        .version = high >> 3,
    };
}

/* The next state. An order for a seat at `extent` or beyond is settled as it stands. */
static inline uint64_t ledger_order(const struct params *params, struct record record,
                                    struct ledger ledger)
{
    if (ledger.index < ledger.extent)
        ledger.parity = ~shared_load(&seat_at(record.cells, ledger.index)->state) & 1;
    ledger.version = ledger_unpack(params, record.state).version + 1;
    return ledger_pack(params, ledger);
}

/* What the order in `state` makes of its seat. Everybody who obeys it derives the same name, and
 * another permit gets that name with a chance of 2^-49. */
static inline struct seat seat_as_ordered(const struct params *params, uint64_t state,
                                          struct pair old, uint64_t now)
{
    struct ledger ledger = ledger_unpack(params, state);
    struct seat seat = seat_unpack(old);

    seat.amount = ledger.amount;
    if (ledger.order != ORDER_SHRINK)
        seat.expiry_us = round_up_to_us(now + params->window_ns);
    if (ledger.order == ORDER_TAKE) {
        const uint64_t history[] = {params->salt, state, old.tag, old.state};
        bool is_named = ledger.index < params->capacity;
        seat.name = is_named ? hash_checksum(history, sizeof history) >> SEAT_AMOUNT_BITS | 1 : 0;
    }
    return seat;
}

/* `index` is below the extent. A state that has just been made is read as if settled now. */
static inline struct seat ledger_seat(const struct params *params, struct record record,
                                      struct ledger ledger, uint64_t now, uint64_t index)
{
    struct pair stored = pair_load(seat_at(record.cells, index));

    if (unlikely(index == ledger.index) && (stored.state & 1) != ledger.parity)
        return seat_as_ordered(params, record.state, stored, now);
    return seat_unpack(stored);
}

static inline bool ledger_is_copying(const struct params *params, uint64_t state)
{
    return ledger_unpack(params, state).order == ORDER_COPY;
}

static inline bool ledger_is_settled(const struct params *params, struct record record)
{
    struct ledger ledger = ledger_unpack(params, record.state);

    return ledger.order != ORDER_COPY &&
           (ledger.index >= ledger.extent ||
            (shared_load(&seat_at(record.cells, ledger.index)->state) & 1) == ledger.parity);
}

/* On return `seen` is settled, or is no longer what the slot holds. */
static inline void ledger_settle(const struct params *params, struct shared_pair *slot,
                                 struct pair seen, shared_word *cells, uint64_t now)
{
    struct ledger ledger = ledger_unpack(params, seen.state);
    if (ledger.index >= ledger.extent)
        return;

    struct shared_pair *seat = seat_at(cells, ledger.index);
    struct pair old = pair_load(seat);
    if ((old.state & 1) != ledger.parity && pair_is_unchanged(slot, seen)) /* (B), (C) */
        pair_swap(seat, old, seat_rewritten(old, seat_as_ordered(params, seen.state, old, now)));
}

static inline void ledger_copy(const struct params *params, struct shared_pair *slot,
                               struct pair seen, shared_word *cells, struct origin origin)
{
    struct ledger ledger = ledger_unpack(params, seen.state);
    uint64_t old_extent = ledger_unpack(origin.params, origin.record.state).extent;

    for (uint64_t index = 0; index < ledger.extent; index++) {
        struct pair source =
            index < old_extent ? pair_load(seat_at(origin.record.cells, index)) : (struct pair){0};
        struct pair old = pair_load(seat_at(cells, index));
        if (!pair_is_unchanged(slot, seen)) /* (B), (C) */
            return;
        if (old.tag != source.tag || cell_time_us(old.state) != cell_time_us(source.state))
            pair_swap(seat_at(cells, index), old, seat_rewritten(old, seat_unpack(source)));
    }
    ledger.order = ORDER_SHRINK;
    ledger.index = ledger.extent;
    pair_swap(slot, seen, (struct pair){seen.tag, ledger_pack(params, ledger)});
}

/* A permit may date from a longer hold than today's. */
static inline bool ledger_is_sound(const struct params *params, struct record record, uint64_t now)
{
    struct ledger ledger = ledger_unpack(params, record.state);

    for (uint64_t index = 0; index < ledger.extent; index++) {
        if (ledger_seat(params, record, ledger, now, index).expiry_us >
            round_up_to_us(now + PERIOD_MAX_NS))
            return false;
    }
    return ledger_pack(params, ledger) == record.state;
}
