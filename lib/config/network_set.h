/* A set of IP addresses and CIDR ranges, whose lookup does not slow down with their number.
 *
 * The addresses that a family's networks span are divided into equal cells, about 16 for each
 * network. A bitmap shows which cells any network touches, so one load rules out most addresses.
 * For the rest, a directory gives the few networks to search.
 */
#pragma once

#include "base/address.h"
#include "base/compiler.h"

struct network {
    struct address first;
    uint8_t bits;
};

bool network_contains(const struct network *network, const struct address *address);

#define CELLS_PER_WORD 64

struct family_index {
    uint64_t lowest; /* the position at which the first cell starts */
    uint64_t cells;  /* 0 if the family has no network */
    unsigned shift;
    uint64_t *touched;
    uint32_t *starts; /* for each word of cells and the end: the first network from there on */
};

struct networks {
    struct network *list; /* sorted by address, and no range contains another */
    size_t count;
    struct family_index ipv4, ipv6;
};

/* Sorts and merges `list`, and builds the indexes. Returns false if memory runs out. */
bool networks_finish(struct networks *networks);
void networks_free(struct networks *networks);

/* An address's first 64 bits. */
static inline uint64_t address_position(const struct address *address)
{
    uint32_t high, low = 0;

    /* Loading an IPv4 address as it was stored avoids a store-forwarding stall. */
    memcpy(&high, address->bytes, sizeof high);
    if (address->family != FAMILY_IPV4)
        memcpy(&low, address->bytes + sizeof high, sizeof low);
    return (uint64_t)__builtin_bswap32(high) << 32 | __builtin_bswap32(low);
}

static inline uint64_t family_index_cell(const struct family_index *index, uint64_t position)
{
    return (position - index->lowest) >> index->shift;
}

static inline bool family_index_may_contain(const struct family_index *index,
                                            const struct address *address)
{
    uint64_t cell = family_index_cell(index, address_position(address));

    return cell < index->cells &&
           (index->touched[cell / CELLS_PER_WORD] >> cell % CELLS_PER_WORD & 1);
}

bool networks_search(const struct networks *networks, const struct address *address);

/* A NAT64 address is also looked up as the IPv4 address that it stands for. */
static inline bool networks_contain(const struct networks *networks, const struct address *address)
{
    return networks->count > 0 &&
           (address->family != FAMILY_IPV4 || family_index_may_contain(&networks->ipv4, address)) &&
           networks_search(networks, address);
}

/* Whether each of `others` lies within one of `networks`. */
bool networks_cover(const struct networks *networks, const struct networks *others);
