/* The token bucket and the leaky bucket, in the form of GCRA: one word for each key, and no stored
 * refill.
 *
 * Tokens accrue at the policy's rate, counted from 1970. A key's state is the position in that
 * supply up to which it has spent. Its debt is how far that position is ahead of the supply, modulo
 * 2^64. The refill is computed from the time alone, so it cannot drift.
 */
#pragma once

#include "algorithm/algorithm.h"

#define BUCKET_COUNT_MAX    (MILLION * MILLION)
#define BUCKET_CAPACITY_MAX (UINT64_C(1) << 62)

/* The maximum debt beyond the capacity. It is at least ten years of refill. */
#define BUCKET_EXCESS_MAX (BUCKET_CAPACITY_MAX - 1)

/* The capacity and the refill during IDLE_HORIZON_NS must both fit in 63 bits. */
static inline bool bucket_unit_fits(const struct limit *limit, uint128 units_per_token)
{
    const uint64_t units_per_ns_max = INT64_MAX / IDLE_HORIZON_NS;

    return units_per_token <= BUCKET_CAPACITY_MAX &&
           units_per_token * (limit->burst_milli + limit->queue_milli) <=
               (uint128)BUCKET_CAPACITY_MAX * THOUSAND &&
           units_per_token * limit->count_micro <=
               (uint128)units_per_ns_max * limit->period_ns * MILLION;
}

/* Returns the coarsest unit, a thousandth or finer, in which the refill per tick is whole. */
static inline uint128 bucket_exact_unit(const struct limit *limit, uint64_t tick_ns)
{
    uint128 period = (uint128)limit->period_ns * MILLION;
    uint128 refill = (uint128)limit->count_micro * tick_ns * THOUSAND;
    return period / greatest_common_divisor(period, refill) * THOUSAND;
}

/* Common rates refill a whole number of units per nanosecond. Others do so per the finest decimal
 * tick that fits, or else use a power of ten. Between ticks, the error is below one unit. */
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
    uint128 refill = (uint128)limit->count_micro * units;
    uint128 period = (uint128)limit->period_ns * MILLION;
    uint128 common = greatest_common_divisor(refill, period);
    uint64_t capacity_milli = limit->count_micro > 0 ? limit->burst_milli + limit->queue_milli : 0;

    *params = (struct params){
        .capacity = (uint64_t)((uint128)capacity_milli * units / THOUSAND),
        .units_per_token = units,
        .by_token = divisor_of(units),
        .grain_milli = divide_up(THOUSAND, units),
        .bucket.rate = ratio_of((uint64_t)(refill / common), (uint64_t)(period / common)),
    };
    params->window_ns = params->capacity > 0 ? ratio_wait(&params->bucket.rate, 0, params->capacity)
                                             : limit->period_ns;
    params->bucket.debt_max = params->capacity + BUCKET_EXCESS_MAX;
    params->bucket.undelayed = (uint64_t)((uint128)limit->burst_milli * units / THOUSAND);
}

/* A full bucket's debt is negative. Within IDLE_HORIZON_NS, that wraps to 2^63 or more. */
static inline uint64_t bucket_debt(const struct params *params, uint64_t spent, uint64_t now)
{
    uint64_t debt = spent - ratio_at(&params->bucket.rate, now);
    return debt <= params->bucket.debt_max ? debt : 0;
}

static inline uint64_t bucket_initial_state(const struct params *params, uint64_t now,
                                            uint64_t claim_id)
{
    (void)claim_id;
    return ratio_at(&params->bucket.rate, now);
}

static inline bool bucket_is_live(const struct params *params, struct record record, uint64_t now)
{
    return bucket_debt(params, record.state, now) > 0;
}

static inline struct state_range bucket_live_states(const struct params *params, uint64_t now)
{
    return (struct state_range){ratio_at(&params->bucket.rate, now) + 1, params->bucket.debt_max};
}

static inline struct step bucket_step(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    uint64_t debt = bucket_debt(params, record.state, now) + cost;
    return (struct step){debt <= params->capacity,
                         debt + params->units_per_token <= params->capacity,
                         ratio_at(&params->bucket.rate, now) + debt, debt};
}

/* The debt is capped a day short of the maximum, so that it does not look like a full bucket to a
 * caller whose time lags. */
static inline uint64_t bucket_charge(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    uint64_t debt = bucket_debt(params, record.state, now);
    uint64_t max_debt = params->bucket.debt_max - ratio_at(&params->bucket.rate, NS_PER_DAY);
    return ratio_at(&params->bucket.rate, now) + max_u64(debt, min_u64(debt + cost, max_debt));
}

static inline uint64_t bucket_refund(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    uint64_t debt = subtract_or_zero(bucket_debt(params, record.state, now), cost);
    return ratio_at(&params->bucket.rate, now) + debt;
}

/* Assumes that all refill since the request has gone to it, as it would if earlier charges were
 * undone too. The second bound covers a rate that was lowered in between: the request's debt
 * drained faster before that. */
static inline uint64_t bucket_undo(const struct params *params, struct record record, uint64_t now,
                                   struct receipt receipt)
{
    uint64_t since = min_u64(receipt.at, now);
    if (now >= receipt.until)
        return record.state;

    uint64_t refill = ratio_at(&params->bucket.rate, now) - ratio_at(&params->bucket.rate, since);
    uint64_t share =
        (uint64_t)((uint128)receipt.cost * (receipt.until - now) / (receipt.until - since));
    return bucket_refund(params, record, now,
                         min_u64(subtract_or_zero(receipt.cost, refill), share));
}

static inline uint64_t bucket_wait_for_debt(const struct params *params, struct record record,
                                            uint64_t now, uint64_t target)
{
    uint64_t excess = subtract_or_zero(bucket_debt(params, record.state, now), target);
    return ratio_wait(&params->bucket.rate, now, excess);
}

static inline struct usage bucket_usage_of(const struct params *params, uint64_t debt, uint64_t now)
{
    const struct ratio *rate = &params->bucket.rate;
    struct usage usage = {debt, .reset_after_ns = ratio_wait(rate, now, debt)};

    if (likely(debt > 0 && debt <= params->capacity && rate->if_whole)) {
        uint64_t remaining = params->capacity - debt;
        uint64_t to_next_token =
            params->units_per_token - (remaining - round_down_to_tokens(params, remaining));

        assume(to_next_token > 0);
        usage.less_after_ns = ratio_wait(rate, now, min_u64(to_next_token, debt));
    }
    return usage;
}

static inline struct usage bucket_usage(const struct params *params, struct record record,
                                        uint64_t now)
{
    return bucket_usage_of(params, bucket_debt(params, record.state, now), now);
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
    .live_states = bucket_live_states, .count_max = BUCKET_COUNT_MAX, .default_keys = 100000,      \
    .prepare = bucket_prepare, .initial_state = bucket_initial_state, .is_live = bucket_is_live,   \
    .step = bucket_step, .charge = bucket_charge, .refund = bucket_refund, .undo = bucket_undo,    \
    .usage = bucket_usage, .usage_of = bucket_usage_of, .wait = bucket_wait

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
