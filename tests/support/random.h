/* A deterministic random number generator for tests. */
#pragma once

#include "base/integer.h"

/* Returns a number from 0 to `bound` - 1. The same seed gives the same sequence on every run. */
static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    uint64_t mixed = fibonacci_hash(++*state);
    mixed = fibonacci_hash(mixed ^ mixed >> 31);
    return multiply_high(fibonacci_hash(mixed ^ mixed >> 29), bound);
}
