/* The fixed window, aligned to the clock or to a calendar. The state holds the window number and
 * the count. */
#pragma once

#include "algorithm/window.h"

static inline void fixed_prepare(const struct limit *limit, struct params *params)
{
    window_prepare_aligned(limit, params, 1);
}

static inline uint64_t fixed_number(const struct params *params, uint64_t now)
{
    return unlikely(params->window.calendar) ? calendar_number(params->window.calendar, now)
                                             : window_tick(params, now);
}

static inline uint64_t fixed_left(const struct params *params, uint64_t now)
{
    return unlikely(params->window.calendar) ? calendar_left_ns(params->window.calendar, now)
                                             : window_left(params, now);
}

static inline uint64_t fixed_length(const struct params *params, uint64_t now)
{
    return unlikely(params->window.calendar) ? calendar_length_ns(params->window.calendar, now) : 0;
}

static inline uint64_t fixed_pack(const struct params *params, uint64_t now, uint64_t used)
{
    return fixed_number(params, now) << params->window.count_bits | count_encode(params, used);
}

static inline uint64_t fixed_used(const struct params *params, uint64_t state, uint64_t now)
{
    uint64_t code = state ^ fixed_pack(params, now, 0);
    return code >> params->window.count_bits == 0 ? count_decode(params, code) : 0;
}

static inline bool fixed_is_live(const struct params *params, struct record record, uint64_t now)
{
    return fixed_used(params, record.state, now) > 0;
}

static inline struct state_range fixed_live_states(const struct params *params, uint64_t now)
{
    return (struct state_range){fixed_pack(params, now, 0) + 1,
                                low_bits(UINT64_MAX, params->window.count_bits)};
}

static inline bool fixed_may_be_newer(const struct params *params, struct record record,
                                      uint64_t now)
{
    return (record.state - fixed_pack(params, now, 0)) >> params->window.count_bits == 1;
}

static inline struct step fixed_step(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    uint64_t used = fixed_used(params, record.state, now) + cost;

    if (used > params->capacity)
        return (struct step){.admitted = false};
    return (struct step){true, used + params->units_per_token <= params->capacity,
                         fixed_pack(params, now, used), used};
}

static inline uint64_t fixed_charge(const struct params *params, struct record record, uint64_t now,
                                    uint64_t cost)
{
    return fixed_pack(params, now, fixed_used(params, record.state, now) + cost);
}

static inline uint64_t fixed_refund(const struct params *params, struct record record, uint64_t now,
                                    uint64_t cost)
{
    return fixed_pack(params, now, subtract_or_zero(fixed_used(params, record.state, now), cost));
}

static inline uint64_t fixed_undo(const struct params *params, struct record record, uint64_t now,
                                  struct receipt receipt)
{
    bool counts =
        now < receipt.until && fixed_number(params, receipt.at) == fixed_number(params, now);
    return counts ? fixed_refund(params, record, now, receipt.cost) : record.state;
}

static inline struct usage fixed_usage_of(const struct params *params, uint64_t used, uint64_t now)
{
    uint64_t left_ns = used > 0 ? fixed_left(params, now) : 0;
    return (struct usage){used, .reset_after_ns = left_ns, .less_after_ns = left_ns};
}

static inline struct usage fixed_usage(const struct params *params, struct record record,
                                       uint64_t now)
{
    return fixed_usage_of(params, fixed_used(params, record.state, now), now);
}

static inline uint64_t fixed_wait(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    (void)record, (void)cost;
    return fixed_left(params, now);
}

static const struct algorithm fixed_window = {
    .name = "fixed-window",
    .align = "clock",
    .takes = TAKES_ALIGN | TAKES_CLUSTER | TAKES_LEASES,
    .is_aligned = true,
    .count_max = MILLION * MILLION,
    .default_keys = 100000,
    .description = ", in windows that follow the clock",
    .prepare = fixed_prepare,
    .initial_state = window_initial_state,
    .is_live = fixed_is_live,
    .live_states = fixed_live_states,
    .may_be_newer = fixed_may_be_newer,
    .step = fixed_step,
    .charge = fixed_charge,
    .refund = fixed_refund,
    .undo = fixed_undo,
    .usage = fixed_usage,
    .usage_of = fixed_usage_of,
    .wait = fixed_wait,
    .window_length = fixed_length,
};
