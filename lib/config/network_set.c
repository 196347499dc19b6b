#include "config/network_set.h"

#include <stdlib.h>

#include "base/integer.h"

#define CELLS_PER_NETWORK 16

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

static uint64_t last_position(const struct network *network)
{
    return address_position(&network->first) |
           (network->bits < 64 ? UINT64_MAX >> network->bits : 0);
}

/* Indexes the networks from `first` up to `end`. */
static bool build_index(struct family_index *index, const struct network *list, size_t first,
                        size_t end)
{
    if (first == end)
        return true;
    index->lowest = address_position(&list[first].first);

    uint64_t width = last_position(&list[end - 1]) - index->lowest;
    index->shift =
        (unsigned)subtract_or_zero(bits_for(width), bits_for((end - first) * CELLS_PER_NETWORK));
    index->cells = (width >> index->shift) + 1;

    size_t words = divide_up(index->cells, CELLS_PER_WORD), word = 0;
    index->touched = calloc(words, sizeof *index->touched);
    index->starts = calloc(words + 1, sizeof *index->starts);
    if (!index->touched || !index->starts)
        return false;
    for (size_t i = first; i < end; i++) {
        uint64_t cell = family_index_cell(index, address_position(&list[i].first));

        while (word <= cell / CELLS_PER_WORD)
            index->starts[word++] = (uint32_t)i;
        for (; cell <= family_index_cell(index, last_position(&list[i])); cell++)
            index->touched[cell / CELLS_PER_WORD] |= UINT64_C(1) << cell % CELLS_PER_WORD;
    }
    while (word <= words)
        index->starts[word++] = (uint32_t)end;
    return true;
}

static size_t find_family(const struct networks *networks, enum family family)
{
    size_t at = 0;

    while (at < networks->count && networks->list[at].first.family < family)
        at++;
    return at;
}

bool networks_finish(struct networks *networks)
{
    if (networks->count == 0)
        return true;
    sort_and_merge(networks);

    size_t ipv4 = find_family(networks, FAMILY_IPV4), ipv6 = find_family(networks, FAMILY_IPV6);
    return build_index(&networks->ipv4, networks->list, ipv4, ipv6) &&
           build_index(&networks->ipv6, networks->list, ipv6, networks->count);
}

void networks_free(struct networks *networks)
{
    free(networks->list);
    free(networks->ipv4.touched);
    free(networks->ipv4.starts);
    free(networks->ipv6.touched);
    free(networks->ipv6.starts);
}

/* Only the last network that starts at or before the address can contain it. */
static bool search(const struct network *list, const struct family_index *index,
                   const struct address *address)
{
    uint64_t position = address_position(address);

    /* A lower position may wrap around into the last cell. */
    if (position < index->lowest || !family_index_may_contain(index, address))
        return false;

    size_t word = family_index_cell(index, position) / CELLS_PER_WORD;
    size_t low = index->starts[word], high = index->starts[word + 1];

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t first = address_position(&list[middle].first);

        if (first < position ||
            (first == position && memcmp(&list[middle].first, address, sizeof *address) <= 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low > index->starts[0] && position <= last_position(&list[low - 1]) &&
           (list[low - 1].bits <= 64 || network_contains(&list[low - 1], address));
}

bool networks_search(const struct networks *networks, const struct address *address)
{
    if (address->family == FAMILY_IPV4)
        return search(networks->list, &networks->ipv4, address);
    if (address->family != FAMILY_IPV6)
        return networks->list[0].first.family == address->family;
    if (search(networks->list, &networks->ipv6, address))
        return true;
    if (likely(!address_is_nat64(address)))
        return false;

    struct address ipv4 = address_behind_nat64(address);
    return search(networks->list, &networks->ipv4, &ipv4);
}

/* Both lists are sorted, so one pass finds the candidate for each. */
bool networks_cover(const struct networks *networks, const struct networks *others)
{
    size_t at = 0;

    for (size_t i = 0; i < others->count; i++) {
        const struct network *other = &others->list[i];

        while (at < networks->count && compare(&networks->list[at], other) <= 0)
            at++;
        if (at == 0 || !network_contains(&networks->list[at - 1], &other->first))
            return false;
    }
    return true;
}
