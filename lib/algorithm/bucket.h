/* The token bucket and the leaky bucket.
 *
 * Tokens are minted from 1970 on, at the policy's rate. A key's state is the point in that supply
 * up to which it has spent, and its debt is how far that is ahead of what has been minted, modulo
 * 2^64. A refill is thus never stored, and cannot drift.
 */
#pragma once

#include "algorithm/algorithm.h"

#define BUCKET_COUNT_MAX    (MILLION * MILLION)
#define BUCKET_CAPACITY_MAX (UINT64_C(1) << 62)

/* The most that a key can owe beyond its capacity: ten years of refill at the least. */
#define BUCKET_EXCESS_MAX (BUCKET_CAPACITY_MAX - 1)

/* The capacity and the refill of the idle horizon must both fit in 63 bits. */
static inline bool bucket_unit_fits(const struct limit *limit, uint128 units_per_token)
{
    const uint64_t units_per_ns_max = INT64_MAX / IDLE_HORIZON_NS;

    return units_per_token <= BUCKET_CAPACITY_MAX &&
           units_per_token * (limit->burst_milli + limit->queue_milli) <=
               (uint128)BUCKET_CAPACITY_MAX * THOUSAND &&
           units_per_token * limit->count_micro <=
               (uint128)units_per_ns_max * limit->period_ns * MILLION;
}

/* The coarsest unit, a thousandth or finer, of which each `tick_ns` mints a whole number. */
static inline uint128 bucket_exact_unit(const struct limit *limit, uint64_t tick_ns)
{
    uint128 period = (uint128)limit->period_ns * MILLION;
    uint128 minted = (uint128)limit->count_micro * tick_ns * THOUSAND;
    return period / greatest_common_divisor(period, minted) * THOUSAND;
}

/* Common rates mint whole units every nanosecond. The rest do so at the finest decimal tick that
 * fits, or else use a power of ten; between ticks they are off by less than one unit. */
static inline uint64_t bucket_units_per_token(const struct limit *limit)
{
    uint128 units = 1;

    for (uint64_t tick_ns = 1; tick_ns <= NS_PER_SECOND; tick_ns *= 10) {
        uint128 exact_units = bucket_exact_unit(limit, tick_ns);
        if (!bucket_unit_fits(limit, exact_units))
            continue;
        if (tick_ns == 1)
            return (uint64_t)exact_units; /* a finer unit would only wrap sooner */
        units = exact_units;
        break;
    }
    while (bucket_unit_fits(limit, units * 10))
        units *= 10;
    return (uint64_t)units;
}

static inline void bucket_prepare(const struct limit *limit, struct params *params)
{
    uint64_t units = bucket_units_per_token(limit);
    uint128 minted = (uint128)limit->count_micro * units;
    uint128 period = (uint128)limit->period_ns * MILLION;
    uint128 common = greatest_common_divisor(minted, period);
    uint64_t capacity_milli = limit->count_micro > 0 ? limit->burst_milli + limit->queue_milli : 0;

    *params = (struct params){
        .capacity = (uint64_t)((uint128)capacity_milli * units / THOUSAND),
        .units_per_token = units,
        .by_token = divisor_of(units),
        .grain_milli = divide_up(THOUSAND, units),
        .bucket.pace = ratio_of((uint64_t)(minted / common), (uint64_t)(period / common)),
    };
    params->window_ns = params->capacity > 0 ? ratio_wait(&params->bucket.pace, 0, params->capacity)
                                             : limit->period_ns;
    params->bucket.undelayed = (uint64_t)((uint128)limit->burst_milli * units / THOUSAND);
}

/* A full bucket's debt is negative, so here it is huge: 2^63 or more over the idle horizon. */
static inline uint64_t bucket_debt(const struct params *params, uint64_t spent, uint64_t now)
{
    uint64_t debt = spent - ratio_at(&params->bucket.pace, now);
    return debt <= params->capacity + BUCKET_EXCESS_MAX ? debt : 0;
}

static inline uint64_t bucket_initial_state(const struct params *params, uint64_t now,
                                            uint64_t claim_id)
{
    (void)claim_id;
    return ratio_at(&params->bucket.pace, now);
}

static inline bool bucket_is_live(const struct params *params, struct record record, uint64_t now)
{
    return bucket_debt(params, record.state, now) > 0;
}

static inline struct step bucket_step(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    uint64_t debt = bucket_debt(params, record.state, now) + cost;
    return (struct step){debt <= params->capacity,
                         debt + params->units_per_token <= params->capacity,
                         ratio_at(&params->bucket.pace, now) + debt};
}

/* A day's margin keeps a time that lags from taking the deepest debt for a full bucket. */
static inline uint64_t bucket_charge(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    uint64_t debt = bucket_debt(params, record.state, now);
    uint64_t deepest =
        params->capacity + BUCKET_EXCESS_MAX - ratio_at(&params->bucket.pace, NS_PER_DAY);
    return ratio_at(&params->bucket.pace, now) + max_u64(debt, min_u64(debt + cost, deepest));
}

static inline uint64_t bucket_refund(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    uint64_t debt = subtract_or_zero(bucket_debt(params, record.state, now), cost);
    return ratio_at(&params->bucket.pace, now) + debt;
}

/* Had the charges before it been undone too, all the refill since would have gone to this one. The
 * second bound is for a rate that has been lowered meanwhile: the debt that the request left was
 * then draining faster than it does now. */
static inline uint64_t bucket_undo(const struct params *params, struct record record, uint64_t now,
                                   struct receipt receipt)
{
    uint64_t since = min_u64(receipt.at, now);
    if (now >= receipt.until)
        return record.state;

    uint64_t refill = ratio_at(&params->bucket.pace, now) - ratio_at(&params->bucket.pace, since);
    uint64_t share =
        (uint64_t)((uint128)receipt.cost * (receipt.until - now) / (receipt.until - since));
    return bucket_refund(params, record, now,
                         min_u64(subtract_or_zero(receipt.cost, refill), share));
}

static inline uint64_t bucket_wait_for_debt(const struct params *params, struct record record,
                                            uint64_t now, uint64_t target)
{
    uint64_t excess = subtract_or_zero(bucket_debt(params, record.state, now), target);
    return ratio_wait(&params->bucket.pace, now, excess);
}

static inline struct usage bucket_usage(const struct params *params, struct record record,
                                        uint64_t now)
{
    return (struct usage){bucket_debt(params, record.state, now),
                          .reset_after_ns = bucket_wait_for_debt(params, record, now, 0)};
}

static inline uint64_t bucket_wait(const struct params *params, struct record record, uint64_t now,
                                   uint64_t cost)
{
    return bucket_wait_for_debt(params, record, now, params->capacity - cost);
}

static inline bool bucket_is_delayed(const struct params *params, struct record record,
                                     uint64_t now)
{
    return bucket_debt(params, record.state, now) > params->bucket.undelayed;
}

static inline uint64_t bucket_delay(const struct params *params, struct record record, uint64_t now)
{
    return bucket_wait_for_debt(params, record, now, params->bucket.undelayed);
}

#define BUCKET_COMMON                                                                              \
    .count_max = BUCKET_COUNT_MAX, .default_keys = 100000, .prepare = bucket_prepare,              \
    .initial_state = bucket_initial_state, .is_live = bucket_is_live, .step = bucket_step,         \
    .charge = bucket_charge, .refund = bucket_refund, .undo = bucket_undo, .usage = bucket_usage,  \
    .wait = bucket_wait

static const struct algorithm token_bucket = {
    .name = "token-bucket",
    .takes = TAKES_BURST | TAKES_CLUSTER | TAKES_LEASES,
    .description = "",
    BUCKET_COMMON,
};

static const struct algorithm leaky_bucket = {
    .name = "leaky-bucket",
    .takes = TAKES_BURST | TAKES_QUEUE | TAKES_CLUSTER,
    .description = ", evenly spaced",
    .is_delayed = bucket_is_delayed,
    .delay = bucket_delay,
    BUCKET_COMMON,
};
