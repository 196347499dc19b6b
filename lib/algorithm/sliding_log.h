/* The sliding log. These functions only read the ring; log_ring.h says how it is written. */
#pragma once

#include "algorithm/log_ring.h"

/* Two fields of 14 bits leave the version 19. */
#define LOG_COUNT_MAX 16000

static inline void log_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
    params->cells = max_u64(params->capacity, 1);
    params->window.count_bits = bits_for(params->cells + 1);
}

/* A key that comes back to its old slot must not repeat its old versions. */
static inline uint64_t log_blank(const struct params *params, uint64_t now, uint64_t ticket)
{
    (void)now;
    return ring_pack(params, (struct ring){.version = scatter(ticket)});
}

/* Until the entry with `rank` newer ones leaves; 0 if it has left, or there is none. A state that
 * log_step has just made is read as if stamped now. */
static inline uint64_t log_time_left(const struct params *params, struct record record,
                                     uint64_t now, uint64_t rank)
{
    struct ring ring = ring_unpack(params, record.state);
    if (rank >= ring.entries)
        return 0;

    bool is_fresh = min_u64(rank, params->cells - 1) < ring.fresh;
    uint64_t time_us = is_fresh && !ring_is_settled(params, record)
                           ? ring_stamp_us(params, ring, record.cells, now)
                           : cell_time_us(ring_cell(params, ring, record.cells, rank));
    return subtract_or_zero(time_us * NS_PER_US + params->window_ns, now);
}

static inline uint64_t log_used(const struct params *params, struct record record, uint64_t now)
{
    uint64_t live = 0, at_most = ring_unpack(params, record.state).entries;

    while (live < at_most) {
        uint64_t rank = live + (at_most - live) / 2;
        if (log_time_left(params, record, now, rank) > 0)
            live = rank + 1;
        else
            at_most = rank;
    }
    return live;
}

static inline bool log_is_live(const struct params *params, struct record record, uint64_t now)
{
    return log_time_left(params, record, now, 0) > 0;
}

static inline uint64_t log_wait(const struct params *params, struct record record, uint64_t now,
                                uint64_t cost)
{
    return log_time_left(params, record, now, params->capacity - cost);
}

/* The next state, in which the newest `fresh` entries are to be stamped. */
static inline uint64_t log_revise(const struct params *params, struct record record,
                                  struct ring ring, uint64_t fresh)
{
    ring.fresh = min_u64(fresh, params->cells);
    ring.parity = ~ring_cell(params, ring, record.cells, 0) & 1;
    ring.is_copying = false;
    ring.version++;
    return ring_pack(params, ring);
}

static inline uint64_t log_append(const struct params *params, struct record record, uint64_t count,
                                  uint64_t entries)
{
    struct ring ring = ring_unpack(params, record.state);

    ring.next += min_u64(count, params->cells);
    if (ring.next >= params->cells)
        ring.next -= params->cells;
    ring.entries = entries;
    return log_revise(params, record, ring, count);
}

static inline struct step log_step(const struct params *params, struct record record, uint64_t now,
                                   uint64_t cost)
{
    bool is_roomy = cost < params->capacity && log_wait(params, record, now, cost + 1) == 0;

    if (!is_roomy && (cost > params->capacity || log_wait(params, record, now, cost) > 0))
        return (struct step){.admitted = false};

    uint64_t entries = min_u64(ring_unpack(params, record.state).entries + cost, params->cells);
    return (struct step){true, is_roomy, log_append(params, record, cost, entries)};
}

static inline uint64_t log_charge(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    uint64_t entries = min_u64(log_used(params, record, now) + cost, RING_ENTRIES_MAX);
    return log_append(params, record, cost, entries);
}

/* Entries without a cell go first: the cells that they had are overwritten. */
static inline struct ring log_remove(const struct params *params, struct record record,
                                     uint64_t now, uint64_t count)
{
    struct ring ring = ring_unpack(params, record.state);
    uint64_t used = log_used(params, record, now);

    ring.entries = subtract_or_zero(used, count);
    if (ring.entries < min_u64(used, params->cells))
        ring.next = ring_index(params, ring, min_u64(used, params->cells) - ring.entries - 1);
    return ring;
}

static inline uint64_t log_refund(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    return log_revise(params, record, log_remove(params, record, now, cost), 0);
}

/* Only the newest entries can go. Later requests thus slip back into the cells of this one, and are
 * stamped again so that they do not leave early. */
static inline uint64_t log_undo(const struct params *params, struct record record, uint64_t now,
                                struct receipt receipt)
{
    uint64_t leaves_at = receipt.at + params->window_ns;
    uint64_t since = now < leaves_at ? log_used(params, record, leaves_at - 1) : 0;
    uint64_t taken = min_u64(receipt.cost, since);

    return log_revise(params, record, log_remove(params, record, now, taken), since - taken);
}

static inline uint64_t log_inherit(const struct params *params, struct record blank, uint64_t now,
                                   struct origin origin)
{
    struct ring ring = ring_unpack(params, blank.state);

    (void)now;
    ring.entries = origin.used;
    ring.is_copying = true;
    return ring_pack(params, ring);
}

static inline struct usage log_usage(const struct params *params, struct record record,
                                     uint64_t now)
{
    return (struct usage){log_used(params, record, now), log_time_left(params, record, now, 0)};
}

static const struct algorithm sliding_log = {
    .name = "sliding-log",
    .count_max = LOG_COUNT_MAX,
    .default_keys = 10000,
    .phrase = ", in an exact sliding window",
    .prepare = log_prepare,
    .blank = log_blank,
    .is_live = log_is_live,
    .step = log_step,
    .charge = log_charge,
    .refund = log_refund,
    .undo = log_undo,
    .inherit = log_inherit,
    .usage = log_usage,
    .wait = log_wait,
    .is_settled = ring_is_settled,
    .settle = ring_settle,
    .is_copying = ring_is_copying,
    .copy = ring_copy,
    .is_sound = ring_is_sound,
};
