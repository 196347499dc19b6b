/* Finds the banned and allowed networks that contain an address.
 *
 * A network's record is found by its prefix, so a lookup tries the prefix lengths that the range
 * bitmap gives. Automatic bans are not in that, and their lengths are always tried.
 *
 *   (A) A network's bits are set before it is linked. Only the holder of the region's lock clears
 *       any, and never those of a record in force. So a reader that loads them in order misses no
 *       network that was linked before its call.
 */
#pragma once

#include "config/networks.h"
#include "records/range_bitmap.h"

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

bool networks_look_up(const struct records *records, const uint8_t *secret,
                      const struct address *address, struct network_listing *listing);

/* Returns false if the caller must start again with the current generation. */
static ALWAYS_INLINE bool networks_find(const struct records *records, const uint8_t *secret,
                                        const struct address *address,
                                        struct network_listing *listing)
{
    uint32_t first;

    *listing = (struct network_listing){0, 0};
    memcpy(&first, address->bytes, sizeof first);
    if (likely(
            address->family == FAMILY_IPV4 && !records->previous.header &&
            !lengths_to_try(&records->current, false, (uint64_t)__builtin_bswap32(first) << 32, 0)))
        return records_are_current(records); /* table.h (E) */
    return networks_look_up(records, secret, address, listing);
}
