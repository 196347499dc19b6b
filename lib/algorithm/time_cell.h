/* A time in a side record: microseconds above a count of the writes to it. The count makes a write
 * that comes late fail, and its low bit shows whether a write that is due has been made.
 */
#pragma once

#include "base/clock.h"
#include "base/integer.h"

#define CELL_WRITE_BITS 10

/* Against the caller. */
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
