/* Small random numbers from a seed. */
#pragma once

#include <stdbool.h>

#include "support/random.h"

static inline int below(uint64_t *seed, int bound)
{
    return (int)random_below(seed, (uint64_t)bound);
}

static inline bool one_in(uint64_t *seed, int count)
{
    return below(seed, count) == 0;
}
