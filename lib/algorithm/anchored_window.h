/* The fixed window that starts at a key's first admitted request (align = first-request). The state
 * holds the tick at which the window ends, and the amount used. */
#pragma once

#include "algorithm/window.h"

#define ANCHORED_COUNT_MAX 16000000

/* Up to this limit, costs are counted in thousandths even if the time then wraps sooner. */
#define ANCHORED_THOUSANDTHS_MAX 4000

static inline uint64_t anchored_coarsest_tick(uint64_t period_ns)
{
    uint64_t tick_ns = period_ns > NS_PER_DAY ? NS_PER_SECOND : NS_PER_MS;
    while (tick_ns > period_ns / 1000)
        tick_ns /= 10;
    return tick_ns;
}

static inline bool anchored_spans(const struct params *params, uint64_t tick_ns, uint128 span_ns)
{
    return (uint128)tick_ns << (64 - params->window.count_bits) >= span_ns;
}

/* Divides the state's bits, in order of priority: the minimum time before a wrap, a fine cost unit,
 * no wrap within IDLE_HORIZON_NS, and a fine tick. */
static inline void anchored_prepare(const struct limit *limit, struct params *params)
{
    uint128 least_wrap_ns = (uint128)limit->period_ns << WINDOW_NUMBER_BITS_MIN;
    uint64_t tick_ns = anchored_coarsest_tick(limit->period_ns);

    window_prepare(limit, params, 64 - WINDOW_NUMBER_BITS_MIN);
    while (!anchored_spans(params, tick_ns, least_wrap_ns) && params->units_per_token > 1 &&
           limit->count_micro > ANCHORED_THOUSANDTHS_MAX * MILLION)
        window_set_unit(limit, params, params->units_per_token / 10);
    while (anchored_spans(params, tick_ns / 10, least_wrap_ns + (uint128)IDLE_HORIZON_NS))
        tick_ns /= 10;

    window_set_tick(params, tick_ns);
    params->window.ticks_max = divide_up(limit->period_ns, tick_ns) + 1;
}

static inline uint64_t anchored_ticks_left(const struct params *params, uint64_t state,
                                           uint64_t now)
{
    unsigned bits = params->window.count_bits;
    return (state - (window_tick(params, now) << bits)) >> bits;
}

static inline uint64_t anchored_used(const struct params *params, uint64_t state, uint64_t now)
{
    uint64_t left = anchored_ticks_left(params, state, now);
    bool open = left > 0 && left <= params->window.ticks_max;
    return open ? count_decode(params, low_bits(state, params->window.count_bits)) : 0;
}

static inline bool anchored_is_live(const struct params *params, struct record record, uint64_t now)
{
    return anchored_used(params, record.state, now) > 0;
}

static inline bool anchored_may_be_newer(const struct params *params, struct record record,
                                         uint64_t now)
{
    return !anchored_is_live(params, record, now) &&
           anchored_ticks_left(params, record.state, now) - 1 < 2 * params->window.ticks_max;
}

static inline uint64_t anchored_recount(const struct params *params, uint64_t state, uint64_t used)
{
    return state - low_bits(state, params->window.count_bits) + count_encode(params, used);
}

static inline uint64_t anchored_ending(const struct params *params, uint64_t end_ns)
{
    return divide_up(end_ns, params->window.tick_ns) << params->window.count_bits;
}

static inline uint64_t anchored_charge(const struct params *params, struct record record,
                                       uint64_t now, uint64_t cost)
{
    uint64_t used = anchored_used(params, record.state, now);
    uint64_t state = used > 0 ? record.state : anchored_ending(params, now + params->window_ns);
    return anchored_recount(params, state, used + cost);
}

static inline struct step anchored_step(const struct params *params, struct record record,
                                        uint64_t now, uint64_t cost)
{
    uint64_t used = anchored_used(params, record.state, now) + cost;

    if (used > params->capacity)
        return (struct step){.admitted = false};
    return (struct step){true, used + params->units_per_token <= params->capacity,
                         .state = anchored_charge(params, record, now, cost)};
}

/* A window that is refunded to zero ends now. Otherwise the state could return to the one that a
 * stalled caller has read (ABA), and that caller would open a window in the past. */
static inline uint64_t anchored_refund(const struct params *params, struct record record,
                                       uint64_t now, uint64_t cost)
{
    uint64_t used = subtract_or_zero(anchored_used(params, record.state, now), cost);
    return anchored_recount(params, used > 0 ? record.state : anchored_ending(params, now), used);
}

static inline uint64_t anchored_undo(const struct params *params, struct record record,
                                     uint64_t now, struct receipt receipt)
{
    bool counts = now < min_u64(receipt.until, receipt.at + params->window_ns);
    return counts ? anchored_refund(params, record, now, receipt.cost) : record.state;
}

static inline uint64_t anchored_wait(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    (void)cost;
    uint64_t end = window_tick(params, now) + anchored_ticks_left(params, record.state, now);
    return end * params->window.tick_ns - now;
}

static inline struct usage anchored_usage(const struct params *params, struct record record,
                                          uint64_t now)
{
    uint64_t used = anchored_used(params, record.state, now);
    return (struct usage){used,
                          .reset_after_ns = used > 0 ? anchored_wait(params, record, now, 0) : 0};
}

/* The window keeps its end unless its length changes. The end is capped, because one that a coarser
 * tick has rounded up could look as if it had wrapped. */
static inline uint64_t anchored_inherit(const struct params *params, struct record initial_state,
                                        uint64_t now, struct migration_source source)
{
    uint64_t left = params->window_ns;

    (void)initial_state;
    if (source.params->window_ns == params->window_ns)
        left = min_u64(left, anchored_wait(source.params, source.record, now, 0));
    return anchored_recount(params, anchored_ending(params, now + left), source.used);
}

static const struct algorithm anchored_window = {
    .name = "fixed-window",
    .align = "first-request",
    .takes = TAKES_ALIGN | TAKES_CLUSTER | TAKES_LEASES,
    .count_max = ANCHORED_COUNT_MAX,
    .default_keys = 100000,
    .description = ", in a window that opens with the first request",
    .prepare = anchored_prepare,
    .initial_state = window_initial_state,
    .is_live = anchored_is_live,
    .may_be_newer = anchored_may_be_newer,
    .step = anchored_step,
    .charge = anchored_charge,
    .refund = anchored_refund,
    .undo = anchored_undo,
    .inherit = anchored_inherit,
    .usage = anchored_usage,
    .wait = anchored_wait,
};
