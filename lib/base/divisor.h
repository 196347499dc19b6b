/* Division by a precomputed divisor, with one multiplication.
 *
 * For d at most 2^shift, the factor is 2^(63 + shift) / d, rounded up. For a dividend below 2^63,
 * the quotient is then too large by less than 2^-shift, and so by less than 1/d. Its floor does not
 * change.
 */
#pragma once

#include "base/compiler.h"
#include "base/integer.h"

struct divisor {
    uint64_t factor;
    uint64_t shift;
};

/* `value` is 1 to 2^63. */
static inline struct divisor divisor_of(uint64_t value)
{
    unsigned shift = value > 1 ? bits_for(value - 1) : 0;
    return (struct divisor){(uint64_t)((((uint128)1 << (63 + shift)) + value - 1) / value), shift};
}

/* `dividend` is below 2^63. */
static inline uint64_t divide(uint64_t dividend, struct divisor divisor)
{
    return multiply_high(dividend << 1, divisor.factor) >> divisor.shift;
}

/* The result is capped at INT64_MAX. A 128-bit division is slow, so it is avoided if possible. */
static inline uint64_t divide_wide(uint128 dividend, uint64_t value)
{
    if (likely(dividend <= INT64_MAX))
        return (uint64_t)dividend / value;
    return dividend / value < INT64_MAX ? (uint64_t)(dividend / value) : INT64_MAX;
}
