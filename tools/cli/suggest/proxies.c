/* Chooses `trusted_proxies`. Anyone can send X-Forwarded-For, so only a private address that mostly
 * sends it is trusted.
 */
#include <arpa/inet.h>

#include "replay/text.h"
#include "suggest/plan.h"

#define FORWARDED_PERCENT_MIN 50

static const struct {
    uint32_t start;
    unsigned bits;
} private_ranges[] = {
    {0x0a000000, 8},  {0x7f000000, 8},  {0x64400000, 10},
    {0xa9fe0000, 16}, {0xac100000, 12}, {0xc0a80000, 16},
};

static bool is_unix_socket(ratemap_text text)
{
    return text.length == 0 || text_is(text, "unix:") || text_is(text, "unix");
}

static bool is_private_address(ratemap_text text)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE] = "";
    struct in6_addr ipv6;
    struct in_addr ipv4;

    if (is_unix_socket(text))
        return true;
    if (text.length >= sizeof address || memchr(text.start, '\0', text.length))
        return false;
    memcpy(address, text.start, text.length);
    if (inet_pton(AF_INET6, address, &ipv6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&ipv6) || IN6_IS_ADDR_LINKLOCAL(&ipv6) ||
               (ipv6.s6_addr[0] & 0xfe) == 0xfc;
    if (inet_pton(AF_INET, address, &ipv4) != 1)
        return false;
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++) {
        if ((ntohl(ipv4.s_addr) ^ private_ranges[i].start) >> (32 - private_ranges[i].bits) == 0)
            return true;
    }
    return false;
}

/* An address that looks like a range gets a warning unless it has a prefix. */
static void add_proxy(struct plan *plan, ratemap_text peer)
{
    const char *prefix = text_ends_with(peer, ".0")   ? "/32"
                         : text_ends_with(peer, "::") ? "/128"
                                                      : "";
    char *proxy = plan->proxies[plan->proxy_count];

    peer = is_unix_socket(peer) ? TEXT_OF("unix") : peer;
    snprintf(proxy, sizeof *plan->proxies, "%.*s%s", (int)peer.length, peer.start, prefix);
    plan->proxy_count++;
}

void plan_choose_proxies(struct plan *plan, const struct sample *sample)
{
    for (size_t i = 0; i < sample->peers.count; i++) {
        struct peer_counts counts = sample->peer_counts[i];
        ratemap_text peer = string_at(&sample->peers, i);

        if (counts.forwarded * 100 >= counts.requests * FORWARDED_PERCENT_MIN &&
            plan->proxy_count < PROXIES_MAX && is_private_address(peer)) {
            add_proxy(plan, peer);
        } else {
            plan->from_other_proxies += counts.forwarded;
            plan->private_requests += is_private_address(peer) ? counts.requests : 0;
        }
    }
}
