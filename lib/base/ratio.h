/* Exact multiplication of a time by a fraction, without a division.
 *
 * The fraction is kept to 128 binary places, rounded up. Times are below 2^63, so a product is too
 * large by less than 2^-65. A product that is not whole is at least 1/denominator > 2^-64 below the
 * next whole number. The error therefore never changes the floor.
 */
#pragma once

#include <stdbool.h>

#include "base/divisor.h"

struct ratio {
    uint64_t if_whole; /* the ratio if it is a whole number, or else 0 */
    uint64_t whole;
    uint64_t fraction_high;
    uint64_t fraction_low;
    uint64_t numerator;
    uint64_t denominator;
    struct divisor by_whole;
};

/* The ratio is at most 2^63. */
static inline struct ratio ratio_of(uint64_t numerator, uint64_t denominator)
{
    uint128 first = (uint128)(numerator % denominator) << 64;
    uint128 second = (first % denominator) << 64;
    uint128 fraction =
        ((first / denominator) << 64) + second / denominator + (second % denominator != 0);

    return (struct ratio){
        .if_whole = denominator == 1 ? numerator : 0,
        .whole = numerator / denominator,
        .fraction_high = (uint64_t)(fraction >> 64),
        .fraction_low = (uint64_t)fraction,
        .numerator = numerator,
        .denominator = denominator,
        .by_whole = divisor_of(max_u64(numerator / denominator, 1)),
    };
}

/* floor(now × ratio), modulo 2^64. */
static inline uint64_t ratio_at(const struct ratio *ratio, uint64_t now)
{
    if (likely(ratio->if_whole))
        return now * ratio->if_whole;

    uint128 part = (uint128)now * ratio->fraction_high + multiply_high(now, ratio->fraction_low);
    return now * ratio->whole + (uint64_t)(part >> 64);
}

/* Returns the shortest wait after which ratio_at has grown by `growth`, capped at INT64_MAX.
 * `growth` is below 2^63. */
static inline uint64_t ratio_wait(const struct ratio *ratio, uint64_t now, uint64_t growth)
{
    if (growth == 0)
        return 0;
    if (likely(ratio->if_whole)) {
        uint64_t wait = divide(growth - 1, ratio->by_whole) + 1;

        assume(wait > 0 && wait <= INT64_MAX);
        return wait;
    }
    if (unlikely(ratio->numerator == 0))
        return INT64_MAX;

    /* Both products wrap, but their difference is below the denominator. */
    uint64_t earned = now * ratio->numerator - ratio_at(ratio, now) * ratio->denominator;
    uint128 owed = (uint128)growth * ratio->denominator - earned + (ratio->numerator - 1);
    return divide_wide(owed, ratio->numerator);
}
