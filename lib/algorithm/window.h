/* The state encoding that the counting windows share: one or two counts in the low bits, and a
 * wrapping time in ticks in the remaining bits.
 *
 * A count up to the capacity is stored directly. Higher codes hold a debt as a mantissa and a power
 * of ten, rounded up. So a debt of almost any size takes few bits from the time.
 */
#pragma once

#include "algorithm/algorithm.h"

/* The stored time must not wrap within 2^16 windows. */
#define WINDOW_NUMBER_BITS_MIN 16

#define EXCESS_DECADES    UINT64_C(10)
#define EXCESS_DIGITS_MIN 512
#define EXCESS_DIGITS_MAX (UINT64_C(1) << 30)

static inline void window_set_count_bits(struct params *params, unsigned bits)
{
    uint64_t spare_codes = low_bits(UINT64_MAX, bits) - params->capacity;

    params->window.count_bits = bits;
    params->window.excess_digits = min_u64(spare_codes / EXCESS_DECADES, EXCESS_DIGITS_MAX);
}

static inline void window_set_unit(const struct limit *limit, struct params *params, uint64_t units)
{
    params->units_per_token = units;
    params->by_token = divisor_of(units);
    params->grain_milli = THOUSAND / units;
    params->capacity = limit->count_micro / MILLION * units;
    window_set_count_bits(params, bits_for(params->capacity + EXCESS_DECADES * EXCESS_DIGITS_MIN));
}

static inline void window_set_tick(struct params *params, uint64_t tick_ns)
{
    params->window.tick_ns = tick_ns;
    params->window.by_tick = divisor_of(tick_ns);
}

static inline uint64_t window_tick(const struct params *params, uint64_t now)
{
    return divide(now, params->window.by_tick);
}

/* Chooses the finest decimal unit in which a count fits, and sets the tick to one window. */
static inline void window_prepare(const struct limit *limit, struct params *params,
                                  unsigned count_bits_max)
{
    *params = (struct params){.window_ns = limit->period_ns};

    window_set_tick(params, limit->period_ns);
    window_set_unit(limit, params, THOUSAND);
    while (params->window.count_bits > count_bits_max && params->units_per_token > 1)
        window_set_unit(limit, params, params->units_per_token / 10);
}

/* The same for a state of `counts` counts and a window number. The counts also get the bits that
 * the window number can never need. */
static inline void window_prepare_aligned(const struct limit *limit, struct params *params,
                                          unsigned counts)
{
    unsigned spare_bits = (64 - bits_for(INT64_MAX / limit->period_ns)) / counts;

    window_prepare(limit, params, (64 - WINDOW_NUMBER_BITS_MIN) / counts);
    if (spare_bits > params->window.count_bits)
        window_set_count_bits(params, spare_bits);
}

static inline uint64_t count_encode(const struct params *params, uint64_t count)
{
    if (likely(count <= params->capacity))
        return count;

    uint64_t digits = params->window.excess_digits, excess = count - params->capacity, decade = 0;
    for (; excess >= digits && decade + 1 < EXCESS_DECADES; decade++)
        excess = divide_up(excess, 10);
    return params->capacity + decade * digits + min_u64(excess, digits - 1);
}

static inline uint64_t count_decode(const struct params *params, uint64_t code)
{
    if (likely(code <= params->capacity))
        return code;

    uint64_t digits = params->window.excess_digits, excess = (code - params->capacity) % digits;
    for (uint64_t decade = min_u64((code - params->capacity) / digits, EXCESS_DECADES - 1);
         decade > 0; decade--)
        excess *= 10;
    return params->capacity + excess;
}

/* Returns how many clock-aligned windows have begun since `then`. */
static inline uint64_t windows_since(const struct params *params, uint64_t then, uint64_t now)
{
    return window_tick(params, now) - window_tick(params, then);
}

/* Returns the time left in the clock-aligned window, from 1 ns to the whole window. */
static inline uint64_t window_left(const struct params *params, uint64_t now)
{
    return (window_tick(params, now) + 1) * params->window_ns - now;
}

static inline uint64_t window_initial_state(const struct params *params, uint64_t now,
                                            uint64_t claim_id)
{
    (void)params, (void)now, (void)claim_id;
    return 0;
}
