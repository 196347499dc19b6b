/* A key's recent use of a fair share: the sum of its charges, each of which decays exponentially.
 * It never denies. lib/fair_share compares it with what is left of the policy's total.
 *
 * The state has the time of the last charge in ticks, and below that the sum at that time.
 */
#pragma once

#include "algorithm/bucket.h"
#include "algorithm/concurrency.h"

#define FAIR_PERMITS_MAX 4096

#define HALF_LIFE_TICK_BITS 8
#define AVERAGE_LIFE_TICKS  (UINT64_C(8) << HALF_LIFE_TICK_BITS)

/* The half-life is the time in which the total's bucket fills, rounded down to a power of two. */
static inline unsigned average_tick_bits(const struct params *params)
{
    return (unsigned)min_u64(bits_for(params->window_ns | NS_PER_MS) - 1, 52) - HALF_LIFE_TICK_BITS;
}

/* The sum drops this many low bits, so that it has room for 16 times the capacity. */
static inline unsigned average_dropped_bits(const struct params *params)
{
    return bits_for(params->capacity >> 27) - 1;
}

static inline uint32_t average_tick(const struct params *params, uint64_t now)
{
    return (uint32_t)(now >> average_tick_bits(params));
}

/* After an unfenced clock read, the state may be one tick ahead. */
static inline uint64_t average_age(const struct params *params, uint64_t state, uint64_t now)
{
    uint32_t age = average_tick(params, now) - (uint32_t)(state >> 32);
    return age == UINT32_MAX ? 0 : age;
}

/* Between whole half-lives, 1 - 0.672x + 0.172x² is within 0.4% of 2^-x. */
static inline uint64_t average_sum(const struct params *params, uint64_t state, uint64_t now)
{
    uint64_t age = average_age(params, state, now), part = low_bits(age, HALF_LIFE_TICK_BITS);
    uint64_t factor = (UINT64_C(1) << 24) - part * ((UINT64_C(172) << 8) - 44 * part);

    return age < AVERAGE_LIFE_TICKS
               ? (state & UINT32_MAX) * factor >> (24 + (age >> HALF_LIFE_TICK_BITS))
               : 0;
}

static inline uint64_t average_used(const struct params *params, uint64_t state, uint64_t now)
{
    unsigned dropped = average_dropped_bits(params);
    return min_u64(average_sum(params, state, now), (uint64_t)INT64_MAX >> dropped) << dropped;
}

/* A steady rate gives a sum of that rate times this, which is the half-life over ln 2. */
static inline double average_span_ns(const struct params *params)
{
    return 1.4427 * (double)(UINT64_C(1) << (average_tick_bits(params) + HALF_LIFE_TICK_BITS));
}

static inline uint64_t average_state(const struct params *params, uint64_t now, uint64_t sum)
{
    return (uint64_t)average_tick(params, now) << 32 | min_u64(sum, UINT32_MAX);
}

/* It is rounded up, so that every charge counts. */
static inline uint64_t average_amount(const struct params *params, uint64_t cost)
{
    return cost > 0 ? ((cost - 1) >> average_dropped_bits(params)) + 1 : 0;
}

static inline uint64_t average_initial_state(const struct params *params, uint64_t now,
                                             uint64_t claim_id)
{
    (void)claim_id;
    return average_state(params, now, 0);
}

static inline bool average_is_live(const struct params *params, struct record record, uint64_t now)
{
    return average_sum(params, record.state, now) > 0;
}

static inline uint64_t average_charge(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    return average_state(params, now,
                         average_sum(params, record.state, now) + average_amount(params, cost));
}

static inline struct step average_step(const struct params *params, struct record record,
                                       uint64_t now, uint64_t cost)
{
    return (struct step){true, true, .state = average_charge(params, record, now, cost)};
}

static inline uint64_t average_refund(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    return average_state(
        params, now,
        subtract_or_zero(average_sum(params, record.state, now), average_amount(params, cost)));
}

static inline uint64_t average_undo(const struct params *params, struct record record, uint64_t now,
                                    struct receipt receipt)
{
    return average_refund(params, record, now, receipt.cost);
}

static inline struct usage average_usage(const struct params *params, struct record record,
                                         uint64_t now)
{
    uint64_t used = average_used(params, record.state, now);
    uint64_t ticks_left = used ? AVERAGE_LIFE_TICKS - average_age(params, record.state, now) : 0;

    return (struct usage){used, .reset_after_ns = ticks_left << average_tick_bits(params)};
}

static inline uint64_t average_wait(const struct params *params, struct record record, uint64_t now,
                                    uint64_t cost)
{
    (void)cost;
    return average_usage(params, record, now).reset_after_ns;
}

static inline void fair_pool_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
}

#define FAIR_SHARE_COMMON                                                                          \
    .name = "fair-share", .description = " for all keys together",                                 \
    .initial_state = average_initial_state, .is_live = average_is_live, .step = average_step,      \
    .charge = average_charge, .refund = average_refund, .undo = average_undo,                      \
    .usage = average_usage, .wait = average_wait

static const struct algorithm fair_rate = {
    .takes = TAKES_BURST | TAKES_RESERVE,
    .count_max = BUCKET_COUNT_MAX,
    .default_keys = 100000,
    .prepare = bucket_prepare,
    FAIR_SHARE_COMMON,
};

/* Its permits name their keys, so its table stays empty. */
static const struct algorithm fair_pool = {
    .takes = TAKES_HOLD | TAKES_RESERVE,
    .count_max = FAIR_PERMITS_MAX,
    .default_keys = 1,
    .prepare = fair_pool_prepare,
    FAIR_SHARE_COMMON,
};
