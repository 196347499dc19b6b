#include "config/networks.h"

#include <stdlib.h>
#include <string.h>

/* 2000::/3 is all of IPv6's public space. */
#define INTERNET_PREFIX_BITS 3

bool network_read(struct span text, struct network *network)
{
    size_t slash = span_find(text, '/');
    struct address address = address_read(span_head(text, slash));
    unsigned written_bits = span_find(text, ':') < slash ? IPV6_BITS : IPV4_BITS;
    uint64_t bits = written_bits;

    if (span_is(text, "unix") || span_is(text, "unix:")) {
        *network = (struct network){{FAMILY_UNIX, {0}}, 0};
        return true;
    }
    if (address.family == FAMILY_NONE ||
        (slash < text.length && !span_read_number(span_tail(text, slash + 1), written_bits, &bits)))
        return false;

    unsigned mapped_prefix_bits = written_bits - address_bits(&address);
    if (bits < mapped_prefix_bits)
        return false;
    network->bits = (uint8_t)(bits - mapped_prefix_bits);
    network->first = address_masked(address, network->bits);
    return true;
}

bool network_contains(const struct network *network, const struct address *address)
{
    struct address masked = address_masked(*address, network->bits);
    return memcmp(&masked, &network->first, sizeof masked) == 0;
}

/* Orders by address, then by prefix length, so a range comes before those that it contains. */
static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct network));
}

static void sort_and_merge(struct networks *networks)
{
    size_t kept = 0;

    qsort(networks->list, networks->count, sizeof *networks->list, compare);
    for (size_t i = 0; i < networks->count; i++) {
        if (kept == 0 || !network_contains(&networks->list[kept - 1], &networks->list[i].first))
            networks->list[kept++] = networks->list[i];
    }
    networks->count = kept;
}

struct formatted format_network(const struct network *network)
{
    struct formatted out;

    *address_put(out.text, &network->first, network->bits) = '\0';
    return out;
}

/* Like 10.0.0.0 or 2001:db8::, which no host is likely to have. */
static bool ends_in_zeros(const struct address *address)
{
    return network_contains(&(struct network){*address, (uint8_t)(address_bits(address) / 2)},
                            address);
}

static void warn_about_network(const struct source *source, const struct entry *word,
                               const struct network *network)
{
    size_t slash = span_find(word->value, '/');
    struct address written = address_read(span_head(word->value, slash));

    if (network->first.family == FAMILY_UNIX)
        return;
    if (network->bits <= INTERNET_PREFIX_BITS)
        warn_entry(source, word,
                   "covers much or all of the Internet, so anyone there can avoid the limits; list "
                   "only the addresses that you trust");
    else if (memcmp(&written, &network->first, sizeof written) != 0)
        warn_entry(source, word, "covers all of %s; write that, or use a longer prefix",
                   format_network(network).text);
    else if (slash == word->value.length && ends_in_zeros(&written))
        warn_entry(source, word, "is a single address; add a prefix length if you mean a range");
}

/* "10.0.0.0/8 ; 192.168.0.0/16". A comment may well name an address that the list covers. */
static void warn_about_networks_in_comment(const struct source *source, const struct entry *entry,
                                           const struct networks *networks)
{
    struct span comment = span_trim(entry_comment(source, entry)), rest = comment;
    bool is_lost = false;

    for (struct span word; (word = span_word(&rest, ",")).length > 0;) {
        struct network network;
        if (!network_read(word, &network))
            return;
        is_lost |= !networks_contain(networks, &network.first);
    }
    if (is_lost)
        warn_at(source, entry->line,
                "%s is a comment, so it is not in %s; separate addresses with commas",
                format_quoted(comment).text, entry->key);
}

bool entry_networks(const struct source *source, const struct entry *entry,
                    struct networks *networks)
{
    size_t count = 0;

    *networks = (struct networks){0};
    if (entry->line == 0 || span_is(entry->value, "none"))
        return true;
    for (struct span rest = entry->value; span_word(&rest, ",").length > 0;)
        count++;
    if (count == 0)
        return fail_entry(source, entry, "has no address; write them like 10.0.0.0/8, ::1");

    networks->list = calloc(count, sizeof *networks->list);
    if (!networks->list)
        return fail_out_of_memory(source->error);
    for (struct span rest = entry->value; networks->count < count; networks->count++) {
        struct entry word = {entry->key, span_word(&rest, ","), entry->line};
        if (!network_read(word.value, &networks->list[networks->count]))
            return fail_entry(source, &word,
                              "is not an IP address or CIDR range; write 192.0.2.7, 10.0.0.0/8, "
                              "2001:db8::/32 or unix");
        warn_about_network(source, &word, &networks->list[networks->count]);
    }
    sort_and_merge(networks);
    warn_about_networks_in_comment(source, entry, networks);
    return true;
}

static bool search(const struct networks *networks, const struct address *address)
{
    size_t low = 0, high = networks->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (memcmp(&networks->list[middle].first, address, sizeof *address) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && network_contains(&networks->list[low - 1], address);
}

bool networks_contain(const struct networks *networks, const struct address *address)
{
    if (search(networks, address))
        return true;
    if (likely(!address_is_nat64(address)))
        return false;

    struct address ipv4 = address_behind_nat64(address);
    return search(networks, &ipv4);
}

void networks_print(FILE *out, const void *networks)
{
    const struct networks *set = networks;

    for (size_t i = 0; i < set->count; i++)
        fprintf(out, "%s%s", i > 0 ? ", " : "", format_network(&set->list[i]).text);
}
