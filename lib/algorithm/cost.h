/* Converts a caller's cost to an algorithm's units. */
#pragma once

#include <float.h>

#include "algorithm/algorithm.h"

/* Above twice any capacity, and small enough that its thousandths are exact in a double. */
#define COST_CEILING 5e12

/* Compares the bits, because comparing doubles needs a second branch for NaN. */
static inline bool cost_is_one(double cost)
{
    union {
        double value;
        uint64_t bits;
    } given = {cost}, one = {1};

    return given.bits == one.bits;
}

static inline bool cost_is_valid(double cost)
{
    return cost >= 0 && cost <= DBL_MAX;
}

/* Rounds up to thousandths, except that the double nearest to a thousandth counts as exact.
 * Division is correctly rounded, so comparing the quotient with the cost separates the two cases.
 */
static inline uint64_t cost_thousandths(double cost)
{
    if (cost > COST_CEILING)
        cost = COST_CEILING;

    int64_t below = (int64_t)(cost * 1000);
    return (uint64_t)below + ((double)below / 1000 < cost);
}

/* The result is capped so that the algorithms can add it without overflow. The cap is above any
 * capacity. */
static inline uint64_t cost_units(const struct params *params, uint64_t milli)
{
    uint64_t grains = params->grain_milli > 1 ? divide_up(milli, params->grain_milli) : milli;
    uint64_t units_per_grain = params->units_per_token * params->grain_milli / THOUSAND;
    uint64_t units;

    return __builtin_mul_overflow(grains, units_per_grain, &units) ? INT64_MAX
                                                                   : min_u64(units, INT64_MAX);
}
