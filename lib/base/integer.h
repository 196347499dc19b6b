/* Helpers for unsigned integer arithmetic. */
#pragma once

#include <stdint.h>

__extension__ typedef unsigned __int128 uint128;

#define THOUSAND UINT64_C(1000)
#define MILLION  UINT64_C(1000000)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t subtract_or_zero(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t divide_up(uint64_t a, uint64_t b)
{
    return a / b + (a % b != 0);
}

static inline uint64_t multiply_high(uint64_t a, uint64_t b)
{
    return (uint64_t)(((uint128)a * b) >> 64);
}

/* Returns the number of bits needed for values from 0 to `most`; at least 1. */
static inline unsigned bits_for(uint64_t most)
{
    return 64 - (unsigned)__builtin_clzll(most | 1);
}

static inline uint64_t low_bits(uint64_t value, unsigned bits)
{
    return value & ((UINT64_C(1) << bits) - 1);
}

/* A bijection that spreads nearby values: it multiplies by 2^64 over the golden ratio. */
static inline uint64_t fibonacci_hash(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint128 greatest_common_divisor(uint128 a, uint128 b)
{
    while (b != 0) {
        uint128 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}
