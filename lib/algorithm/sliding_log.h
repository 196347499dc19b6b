/* The sliding window log. These functions only read the ring buffer; log_ring.h describes how it is
 * written. */
#pragma once

#include "algorithm/log_ring.h"

/* With two 14-bit fields in the state, 19 bits remain for the version. */
#define LOG_COUNT_MAX 16000

static inline void log_set_cells(struct params *params, uint64_t cells)
{
    params->cells = cells;
    params->window.count_bits = bits_for(cells + 1);
}

static inline void log_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
    log_set_cells(params, max_u64(params->capacity, 1));
}

/* A key that is inserted again in its old slot must not repeat its old versions (ABA). */
static inline uint64_t log_initial_state(const struct params *params, uint64_t now,
                                         uint64_t claim_id)
{
    (void)now;
    return ring_pack(params, (struct ring){.version = fibonacci_hash(claim_id)});
}

/* An unpacked record. Entries that lack their timestamp are read as if it were written now. */
struct log {
    struct ring ring;
    const shared_word *cells;
    uint64_t unstamped; /* how many of the newest entries use `stamp_us` instead of their cell */
    uint64_t stamp_us;
};

static inline struct log log_of_settled(const struct params *params, struct record record)
{
    return (struct log){.ring = ring_unpack(params, record.state), .cells = record.cells};
}

static inline struct log log_of(const struct params *params, struct record record, uint64_t now)
{
    struct log log = log_of_settled(params, record);

    if (!ring_is_settled(params, record)) {
        log.unstamped = log.ring.fresh;
        log.stamp_us = ring_stamp_us(params, log.ring, log.cells, now);
    }
    return log;
}

/* Returns the time until the entry at `rank` expires, or 0 if it is expired or missing. */
static inline uint64_t log_time_left(const struct params *params, struct log log, uint64_t now,
                                     uint64_t rank)
{
    if (rank >= log.ring.entries)
        return 0;

    uint64_t time_us = min_u64(rank, params->cells - 1) < log.unstamped
                           ? log.stamp_us
                           : cell_time_us(ring_cell(params, log.ring, log.cells, rank));
    return subtract_or_zero(time_us * NS_PER_US + params->window_ns, now);
}

/* Counts the unexpired entries. An admission drops the expired ones, so a busy key has few. This is
 * therefore an exponential search from the oldest entry. */
static inline uint64_t log_used(const struct params *params, struct log log, uint64_t now)
{
    uint64_t live = 0, at_most = log.ring.entries;

    for (uint64_t stride = 0; live < at_most; stride = 2 * stride + 1) {
        uint64_t rank = at_most - 1 - min_u64(stride / 2, (at_most - live) / 2);
        if (log_time_left(params, log, now, rank) > 0)
            live = rank + 1;
        else
            at_most = rank;
    }
    return live;
}

static inline bool log_is_live(const struct params *params, struct record record, uint64_t now)
{
    return log_time_left(params, log_of(params, record, now), now, 0) > 0;
}

/* The last timestamp normally keeps new ones in order, but a refund leaves no such timestamp. */
static inline bool log_may_be_newer(const struct params *params, struct record record, uint64_t now)
{
    (void)now;
    return ring_unpack(params, record.state).fresh == 0;
}

static inline uint64_t log_wait(const struct params *params, struct record record, uint64_t now,
                                uint64_t cost)
{
    return log_time_left(params, log_of(params, record, now), now, params->capacity - cost);
}

/* Returns the next state, in which the newest `fresh` entries need a timestamp. */
static inline uint64_t log_next_state(const struct params *params, struct log log, uint64_t fresh)
{
    log.ring.fresh = min_u64(fresh, params->cells);
    log.ring.parity = ~ring_cell(params, log.ring, log.cells, 0) & 1;
    log.ring.is_copying = false;
    log.ring.version++;
    return ring_pack(params, log.ring);
}

static inline uint64_t log_append(const struct params *params, struct log log, uint64_t count,
                                  uint64_t entries)
{
    log.ring.next += min_u64(count, params->cells);
    if (log.ring.next >= params->cells)
        log.ring.next -= params->cells;
    log.ring.entries = entries;
    return log_next_state(params, log, count);
}

static inline struct step log_step(const struct params *params, struct record record, uint64_t now,
                                   uint64_t cost)
{
    struct log log = log_of_settled(params, record);
    uint64_t used = log_used(params, log, now) + cost;

    if (used > params->capacity)
        return (struct step){.admitted = false};
    return (struct step){true, used < params->capacity,
                         .state = log_append(params, log, cost, used)};
}

static inline uint64_t log_charge(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    struct log log = log_of_settled(params, record);
    return log_append(params, log, cost,
                      min_u64(log_used(params, log, now) + cost, RING_ENTRIES_MAX));
}

/* Entries without a cell are removed first, because their timestamps are already overwritten. */
static inline struct log log_remove(const struct params *params, struct log log, uint64_t now,
                                    uint64_t count)
{
    uint64_t used = log_used(params, log, now), with_cells = min_u64(used, params->cells);

    log.ring.entries = subtract_or_zero(used, count);
    if (log.ring.entries < with_cells)
        log.ring.next = ring_index(params, log.ring, with_cells - log.ring.entries - 1);
    return log;
}

static inline uint64_t log_refund(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    return log_next_state(params, log_remove(params, log_of_settled(params, record), now, cost), 0);
}

/* Only the newest entries can be removed. Later requests therefore shift into this request's cells,
 * and get a new timestamp so that they do not expire early. */
static inline uint64_t log_undo(const struct params *params, struct record record, uint64_t now,
                                struct receipt receipt)
{
    struct log log = log_of_settled(params, record);
    uint64_t leaves_at = receipt.at + params->window_ns;
    uint64_t since = now < leaves_at ? log_used(params, log, leaves_at - 1) : 0;
    uint64_t taken = min_u64(receipt.cost, since);

    return log_next_state(params, log_remove(params, log, now, taken), since - taken);
}

static inline uint64_t log_inherit(const struct params *params, struct record initial_state,
                                   uint64_t now, struct migration_source source)
{
    struct ring ring = ring_unpack(params, initial_state.state);

    (void)now;
    ring.entries = source.used;
    ring.is_copying = true;
    return ring_pack(params, ring);
}

static inline struct usage log_usage(const struct params *params, struct record record,
                                     uint64_t now)
{
    struct log log = log_of(params, record, now);
    uint64_t used = log_used(params, log, now);

    return (struct usage){used, log_time_left(params, log, now, 0),
                          log_time_left(params, log, now, used - 1)};
}

static const struct algorithm sliding_log = {
    .name = "sliding-log",
    .takes = TAKES_CLUSTER,
    .count_max = LOG_COUNT_MAX,
    .default_keys = 10000,
    .description = ", in an exact sliding window",
    .prepare = log_prepare,
    .initial_state = log_initial_state,
    .is_live = log_is_live,
    .may_be_newer = log_may_be_newer,
    .step = log_step,
    .charge = log_charge,
    .refund = log_refund,
    .undo = log_undo,
    .inherit = log_inherit,
    .usage = log_usage,
    .wait = log_wait,
    .is_settled = ring_is_settled,
    .settle = ring_settle,
    .set_cells = log_set_cells,
    .is_copying = ring_is_copying,
    .copy = ring_copy,
    .is_consistent = ring_is_consistent,
};
