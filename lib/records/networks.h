/* Finds the banned and allowed networks that contain an address.
 *
 * A network's record is found by its prefix, so a lookup tries each prefix length that is in use.
 * A blocklist has dozens of lengths. So the range bitmap has a byte for each large block of
 * addresses, with a bit for each length modulo 8 among the ranges in it. Only those lengths are
 * tried, and always the lengths of single clients.
 *
 *   (A) A network's bits are set before it is linked. Only the holder of the region's lock clears
 *       any, and never those of a record in force. So a reader that loads them in order misses no
 *       network that was linked before its call.
 */
#pragma once

#include "config/networks.h"
#include "records/table.h"

/* Before the salt and type are mixed in. */
uint64_t network_fingerprint(const uint8_t *secret, const struct network *network);

/* Call it before linking a network's record. (A) */
void network_announce(const struct record_table *table, const struct network *network,
                      bool is_automatic);

/* Clears the bits of ranges that are gone. Hold the region's lock. */
void networks_tidy(const struct record_table *table);

/* The network of one client, whose text is the client's key. */
struct network network_of_client(struct address address, unsigned ipv6_prefix);

/* Reads an address or a CIDR range. An address stands for its client's network. */
bool network_from_text(struct span text, unsigned ipv6_prefix, struct network *network);

/* Whether a ban of the network applies to the address, or to the IPv4 client behind it. */
bool network_covers_client(const struct network *network, const struct address *address);

static inline bool records_have_networks(const struct records *records)
{
    const struct records_header *header = records->current.header;
    uint64_t any = records->previous.header != NULL;

    for (size_t i = 0; header && !any && i < LENGTH_WORDS; i++)
        any = shared_load(&header->exact_lengths[i]) | shared_load(&header->range_lengths[i]);
    return any;
}

/* The latest end times among the networks that contain an address, or 0. */
struct network_listing {
    uint64_t banned_until_ns;
    uint64_t allowed_until_ns;
};

/* Returns false if the caller must start again with the current generation. */
bool networks_find(const struct records *records, const uint8_t *secret,
                   const struct address *address, struct network_listing *listing);
