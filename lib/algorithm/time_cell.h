/* A timestamp in a side record: microseconds in the high bits, and a write count in the low bits.
 * The count makes a late CAS fail. Its lowest bit shows whether a pending write is done. */
#pragma once

#include "base/clock.h"
#include "base/integer.h"

#define CELL_WRITE_BITS 10

/* Rounding up makes a charge last longer, never shorter. */
static inline uint64_t round_up_to_us(uint64_t ns)
{
    return (ns + NS_PER_US - 1) / NS_PER_US;
}

static inline uint64_t cell_time_us(uint64_t cell)
{
    return cell >> CELL_WRITE_BITS;
}

static inline uint64_t cell_rewritten(uint64_t cell, uint64_t time_us)
{
    return time_us << CELL_WRITE_BITS | low_bits(cell + 1, CELL_WRITE_BITS);
}
