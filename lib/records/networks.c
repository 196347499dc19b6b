#include "records/networks.h"

#include <stdlib.h>

/* An address as a number, with its first bit highest. */
static ALWAYS_INLINE uint128 number_of(const struct address *address)
{
    uint32_t first;
    uint64_t halves[2];

    memcpy(&first, address->bytes, sizeof first);
    if (address->family == FAMILY_IPV4)
        return (uint128)__builtin_bswap32(first) << 96;
    memcpy(halves, address->bytes, sizeof halves);
    return (uint128)__builtin_bswap64(halves[0]) << 64 | __builtin_bswap64(halves[1]);
}

static ALWAYS_INLINE uint64_t prefix_fingerprint(const uint8_t *secret, bool is_ipv6,
                                                 uint128 number, unsigned bits)
{
    if (!is_ipv6) {
        uint64_t word = ((uint64_t)(number >> 64) & ~(UINT64_MAX >> bits)) | bits;
        return key_fingerprint(secret, &word, sizeof word);
    }

    uint128 prefix = bits ? number >> (IPV6_BITS - bits) : 0;
    return fingerprint_of(hash_key(secret, &prefix, sizeof prefix) ^ fibonacci_hash(bits + 1));
}

uint64_t network_fingerprint(const uint8_t *secret, const struct network *network)
{
    return prefix_fingerprint(secret, network->first.family == FAMILY_IPV6,
                              number_of(&network->first), network->bits);
}

static void set_bits(shared_word *word, uint64_t bits)
{
    if ((shared_load(word) & bits) != bits)
        shared_set_bits(word, bits);
}

static void announce_in(const struct record_table *table, shared_word *ranges,
                        shared_word *range_lengths, const struct network *network,
                        bool is_automatic)
{
    bool is_ipv6 = network->first.family == FAMILY_IPV6;
    unsigned bits = (unsigned)min_u64(network->bits, is_ipv6 ? IPV6_BITS : IPV4_BITS);
    uint64_t length = (is_ipv6 ? 64 : 0) + bits;

    if (is_automatic || (is_ipv6 && bits < IPV6_BLOCK_BITS)) {
        set_bits(&table->header->exact_lengths[length / 64], UINT64_C(1) << length % 64);
        return;
    }

    uint64_t top = (uint64_t)(number_of(&network->first) >> 64);
    uint64_t blocks = UINT64_C(1) << subtract_or_zero(block_bits(table, is_ipv6), bits);
    uint64_t first = block_of(table, is_ipv6, top) & ~(blocks - 1);
    for (uint64_t block = first; block < first + blocks; block++)
        set_bits(&ranges[block], network_marks(table, is_ipv6, top, bits));
    set_bits(&range_lengths[length / 64], UINT64_C(1) << length % 64);
}

void network_announce(const struct record_table *table, const struct network *network,
                      bool is_automatic)
{
    announce_in(table, table->ranges, table->header->range_lengths, network, is_automatic);
}

/* Without memory it leaves the bits alone, which only slows some lookups. */
void networks_tidy(const struct record_table *table)
{
    uint64_t words = UINT64_C(1) << table->range_bits;
    shared_word *ranges = calloc(words, sizeof *ranges), lengths[LENGTH_WORDS] = {0};
    struct record_data data;
    struct record_ref ref;

    if (!ranges)
        return;
    for (uint64_t at = 0; record_next(table, &at, &ref, &data);) {
        struct network network;

        memcpy(&network, data.key, sizeof network);
        if (data.type >= RATEMAP_RECORD_BAN && data.policy == 0 && !record_is_automatic(&ref))
            announce_in(table, ranges, lengths, &network, false);
    }
    for (uint64_t i = 0; i < words; i++)
        shared_store_relaxed(&table->ranges[i], ranges[i]); /* (A) */
    for (size_t i = 0; i < LENGTH_WORDS; i++)
        shared_store(&table->header->range_lengths[i], lengths[i]);
    free(ranges);
}

struct network network_of_client(struct address address, unsigned ipv6_prefix)
{
    unsigned bits =
        address.family == FAMILY_IPV6 ? address_reduce_ipv6(&address, ipv6_prefix) : IPV4_BITS;

    return (struct network){address, (uint8_t)bits};
}

bool network_from_text(struct span text, unsigned ipv6_prefix, struct network *network)
{
    if (span_find(text, '/') < text.length)
        return network_read(text, network);

    struct address address = address_read_hop(text);
    *network = network_of_client(address, ipv6_prefix);
    return address_bits(&address) > 0;
}

bool network_covers_client(const struct network *network, const struct address *address)
{
    struct network client = network_of_client(*address, IPV6_BITS);

    return network_contains(network, address) || network_contains(network, &client.first);
}

static bool raise_to_end(const struct records *records, uint64_t fingerprint, unsigned type,
                         uint64_t *until_ns)
{
    struct record_ref ref;

    if (!records_find(records, record_fingerprint(fingerprint, 0, type), &ref))
        return false;
    if (ref.head.slot)
        *until_ns = max_u64(*until_ns, min_u64(ref.head.seen.state, NO_END));
    return true;
}

static ALWAYS_INLINE bool find_in_family(const struct records *records, const uint8_t *secret,
                                         bool is_ipv6, uint128 number,
                                         struct network_listing *listing)
{
    struct filter filter = records->current.filter;
    bool is_migrating = records->previous.header;
    uint64_t top = (uint64_t)(number >> 64);

    for (size_t word = is_ipv6; word < (is_ipv6 ? LENGTH_WORDS : 1); word++) {
        uint64_t lengths = lengths_to_try(&records->current, is_ipv6, top, word);

        if (unlikely(is_migrating))
            lengths |= lengths_to_try(&records->previous, is_ipv6, top, word);
        for (; lengths; lengths &= lengths - 1) {
            unsigned bits = (unsigned)(word - is_ipv6) * 64 + (unsigned)__builtin_ctzll(lengths);
            uint64_t fingerprint = prefix_fingerprint(
                secret, is_ipv6, number, (unsigned)min_u64(bits, is_ipv6 ? IPV6_BITS : IPV4_BITS));

            if (unlikely(is_migrating || filter_may_contain(filter, fingerprint)) &&
                !(raise_to_end(records, fingerprint, RATEMAP_RECORD_BAN,
                               &listing->banned_until_ns) &&
                  (!(is_migrating || shared_load(&records->current.header->has_allowed)) ||
                   raise_to_end(records, fingerprint, RATEMAP_RECORD_ALLOW,
                                &listing->allowed_until_ns))))
                return false;
        }
    }
    return true;
}

/* A Teredo or 6to4 address only claims its IPv4 address, so that earns it no exemption. */
static NEVER_INLINE bool find_ipv6(const struct records *records, const uint8_t *secret,
                                   const struct address *address, struct network_listing *listing)
{
    struct address client = network_of_client(*address, IPV6_BITS).first;

    if (client.family == FAMILY_IPV4 &&
        !find_in_family(records, secret, false, number_of(&client), listing))
        return false;
    if (!address_is_nat64(address))
        listing->allowed_until_ns = 0;
    return find_in_family(records, secret, true, number_of(address), listing);
}

bool networks_look_up(const struct records *records, const uint8_t *secret,
                      const struct address *address, struct network_listing *listing)
{
    if (likely(address->family == FAMILY_IPV4))
        return find_in_family(records, secret, false, number_of(address), listing) &&
               records_are_current(records); /* table.h (E) */
    return address->family != FAMILY_IPV6 ||
           (find_ipv6(records, secret, address, listing) && records_are_current(records));
}
