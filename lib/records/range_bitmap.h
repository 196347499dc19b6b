/* The range bitmap says which prefix lengths are worth looking up for an address. A blocklist has
 * dozens of lengths, but for most addresses one load shows that none is.
 *
 * A word covers a block of addresses. An IPv6 address's block is chosen by a hash of its /32.
 *
 *   bits 0 to 31    a range overlaps this 32nd of the block
 *   bits 32 to 39   a range in the block has this prefix length, modulo 8
 *   bits 40 to 63   a single client in the block has this hash
 *
 * `top` is an address's first 64 bits. networks.h (A) has the protocol.
 */
#pragma once

#include "base/address.h"
#include "records/table.h"

#define IPV6_BLOCK_BITS  32
#define IPV6_CLIENT_BITS 64
#define PART_BITS        5
#define LENGTHS_SHIFT    32
#define CLIENTS_SHIFT    40

static ALWAYS_INLINE uint64_t block_of(const struct record_table *table, bool is_ipv6, uint64_t top)
{
    return (is_ipv6 ? fibonacci_hash(top >> (64 - IPV6_BLOCK_BITS)) : top) >>
           (64 - table->range_bits);
}

static ALWAYS_INLINE unsigned block_bits(const struct record_table *table, bool is_ipv6)
{
    return is_ipv6 ? IPV6_BLOCK_BITS : table->range_bits;
}

static ALWAYS_INLINE uint64_t part_mark(const struct record_table *table, bool is_ipv6,
                                        uint64_t top)
{
    return UINT64_C(1) << (top << block_bits(table, is_ipv6) >> (64 - PART_BITS));
}

static ALWAYS_INLINE uint64_t client_mark(uint64_t top)
{
    uint64_t hash = fibonacci_hash(top ^ top >> 32) >> 32;

    return UINT64_C(1) << (CLIENTS_SHIFT + (hash * (64 - CLIENTS_SHIFT) >> 32));
}

/* The bits that a network sets in the word of each block that it overlaps. */
static inline uint64_t network_marks(const struct record_table *table, bool is_ipv6, uint64_t top,
                                     unsigned bits)
{
    uint64_t part_bits = min_u64(subtract_or_zero(bits, block_bits(table, is_ipv6)), PART_BITS);
    uint64_t parts = low_bits(UINT64_MAX, 1U << (PART_BITS - part_bits));

    if (bits >= (is_ipv6 ? IPV6_CLIENT_BITS : IPV4_BITS))
        return client_mark(top);
    return low_bits(parts * part_mark(table, is_ipv6, top), LENGTHS_SHIFT) |
           UINT64_C(1) << (LENGTHS_SHIFT + bits % 8);
}

/* Returns one word of a set of lengths; see LENGTH_WORDS. */
static ALWAYS_INLINE uint64_t lengths_to_try(const struct record_table *table, bool is_ipv6,
                                             uint64_t top, size_t word)
{
    uint64_t always = shared_load(&table->header->exact_lengths[word]);
    uint64_t marks = shared_load(&table->ranges[block_of(table, is_ipv6, top)]);
    uint64_t has_part = marks & part_mark(table, is_ipv6, top),
             has_client = marks & client_mark(top);

    /* A branch lets the CPU go on without waiting for the marks. */
    if (likely(!(has_part | has_client)))
        return always;

    uint64_t of_clients = word == 0 ? UINT64_C(1) << IPV4_BITS : word == 1 ? 0 : UINT64_MAX;
    uint64_t of_ranges = (marks >> LENGTHS_SHIFT & UINT8_MAX) * UINT64_C(0x0101010101010101);
    return always | (shared_load(&table->header->range_lengths[word]) &
                     ((has_part ? of_ranges & ~of_clients : 0) | (has_client ? of_clients : 0)));
}
