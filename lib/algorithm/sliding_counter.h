/* The sliding window counter. The state holds the window number, the previous window's count and
 * the current window's count. */
#pragma once

#include "algorithm/window.h"

struct counts {
    uint64_t previous;
    uint64_t current;
};

static inline void counter_prepare(const struct limit *limit, struct params *params)
{
    window_prepare_aligned(limit, params, 2);
}

static inline uint64_t counter_pack(const struct params *params, uint64_t now, struct counts counts)
{
    unsigned bits = params->window.count_bits;
    uint64_t high = window_tick(params, now) << bits | count_encode(params, counts.previous);
    return high << bits | count_encode(params, counts.current);
}

/* Returns how many windows have begun since the state's window. */
static inline uint64_t counter_age(const struct params *params, uint64_t state, uint64_t now)
{
    unsigned bits = 2 * params->window.count_bits;
    return low_bits(window_tick(params, now) - (state >> bits), 64 - bits);
}

/* Returns the counts relative to the window that contains `now`. */
static inline struct counts counter_unpack(const struct params *params, uint64_t state,
                                           uint64_t now)
{
    unsigned bits = params->window.count_bits;
    uint64_t age = counter_age(params, state, now);
    uint64_t newer = count_decode(params, low_bits(state, bits));

    if (age == 0)
        return (struct counts){count_decode(params, low_bits(state >> bits, bits)), newer};
    return (struct counts){age == 1 ? newer : 0, 0};
}

/* The previous window's weighted count is rounded down to whole tokens. It fits in `room` if and
 * only if previous × time left is below this bound. */
static inline uint128 counter_weight_bound(const struct params *params, uint64_t room)
{
    uint64_t next_token = round_down_to_tokens(params, room) + params->units_per_token;
    return (uint128)next_token * params->window_ns;
}

static inline bool counter_fits(const struct params *params, struct counts counts, uint64_t now)
{
    if (counts.current > params->capacity)
        return false;

    uint64_t room = params->capacity - counts.current;
    return counts.previous <= room ||
           (uint128)counts.previous * window_left(params, now) < counter_weight_bound(params, room);
}

static inline bool counter_is_live(const struct params *params, struct record record, uint64_t now)
{
    struct counts counts = counter_unpack(params, record.state, now);
    return counts.previous > 0 || counts.current > 0;
}

static inline bool counter_may_be_newer(const struct params *params, struct record record,
                                        uint64_t now)
{
    return counter_age(params, record.state, now) == UINT64_MAX >> 2 * params->window.count_bits;
}

static inline struct step counter_step(const struct params *params, struct record record,
                                       uint64_t now, uint64_t cost)
{
    struct counts counts = counter_unpack(params, record.state, now);

    counts.current += cost;
    if (!counter_fits(params, counts, now))
        return (struct step){.admitted = false};

    bool has_spare_token =
        counts.previous + counts.current + params->units_per_token <= params->capacity;
    return (struct step){true, has_spare_token, .state = counter_pack(params, now, counts)};
}

static inline uint64_t counter_charge(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    struct counts counts = counter_unpack(params, record.state, now);
    counts.current += cost;
    return counter_pack(params, now, counts);
}

static inline uint64_t counter_refund(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    struct counts counts = counter_unpack(params, record.state, now);
    counts.previous = subtract_or_zero(counts.previous, subtract_or_zero(cost, counts.current));
    counts.current = subtract_or_zero(counts.current, cost);
    return counter_pack(params, now, counts);
}

static inline uint64_t counter_undo(const struct params *params, struct record record, uint64_t now,
                                    struct receipt receipt)
{
    struct counts counts = counter_unpack(params, record.state, now);
    uint64_t age = windows_since(params, receipt.at, now);

    if (age == 0)
        counts.current = subtract_or_zero(counts.current, receipt.cost);
    else if (age == 1)
        counts.previous = subtract_or_zero(counts.previous, receipt.cost);
    return counter_pack(params, now, counts);
}

/* If the window's length changes, the estimated usage is charged to the current window. */
static inline uint64_t counter_inherit(const struct params *params, struct record initial_state,
                                       uint64_t now, struct migration_source source)
{
    struct counts old = counter_unpack(source.params, source.record.state, now);
    struct counts counts = {convert_units(source.params, params, old.previous),
                            convert_units(source.params, params, old.current)};

    if (source.params->window_ns != params->window_ns)
        return counter_charge(params, initial_state, now, source.used);
    return counter_pack(params, now, counts);
}

static inline struct usage counter_usage(const struct params *params, struct record record,
                                         uint64_t now)
{
    struct counts counts = counter_unpack(params, record.state, now);
    uint64_t left = window_left(params, now);
    uint64_t weighted = divide_wide((uint128)counts.previous * left, params->window_ns);
    struct usage usage = {.used = round_down_to_tokens(params, weighted) + counts.current};

    if (counts.current > 0)
        usage.reset_after_ns = left + params->window_ns;
    else if (counts.previous > 0)
        usage.reset_after_ns = left;
    return usage;
}

/* Returns the most time left in the window at which the weighted `previous` fits in `room`. */
static inline uint64_t counter_most_left(const struct params *params, uint64_t previous,
                                         uint64_t room)
{
    return min_u64(divide_wide(counter_weight_bound(params, room) - 1, previous),
                   params->window_ns);
}

static inline uint64_t counter_wait(const struct params *params, struct record record, uint64_t now,
                                    uint64_t cost)
{
    struct counts counts = counter_unpack(params, record.state, now);
    uint64_t left = window_left(params, now);
    uint64_t room = params->capacity - cost;

    if (counts.current <= room)
        return left - counter_most_left(params, counts.previous, room - counts.current);
    return left + params->window_ns - counter_most_left(params, counts.current, room);
}

static const struct algorithm sliding_counter = {
    .name = "sliding-counter",
    .takes = TAKES_CLUSTER | TAKES_LEASES,
    .is_aligned = true,
    .count_max = 16000000,
    .default_keys = 100000,
    .description = ", in a sliding window estimated from two counts",
    .prepare = counter_prepare,
    .initial_state = window_initial_state,
    .is_live = counter_is_live,
    .may_be_newer = counter_may_be_newer,
    .step = counter_step,
    .charge = counter_charge,
    .refund = counter_refund,
    .undo = counter_undo,
    .inherit = counter_inherit,
    .usage = counter_usage,
    .wait = counter_wait,
};
