#include "http/client.h"

#include <string.h>

#include "handle/map.h"

static void find_peer(const ratemap_http_request *request, struct client *client)
{
    if (request->peer) {
        client->address = address_of_socket(request->peer);
        client->name = span_of("unknown");
        return;
    }
    client->name = span_from(request->peer_text);
    client->address = address_read_hop(client->name);
    if (client->address.family == FAMILY_NONE &&
        (client->name.length == 0 || span_is(client->name, "unix:")))
        client->address.family = FAMILY_UNIX;
}

/* A hop is valid only if all hops to its right are trusted proxies. Hops are read from left to
 * right, so `furthest` is where a walk from the right would stop, given the hops read so far. */
static void follow_hops(const ratemap_http_request *request, const struct networks *proxies,
                        struct client *client)
{
    struct header_lines lines = {request, "x-forwarded-for", 0};
    struct address furthest = {FAMILY_NONE, {0}};
    bool ends_at_invalid_hop = false;

    for (struct span line; header_next(&lines, &line);) {
        while (line.length > 0) {
            struct span text = span_trim(span_cut(&line, ','));
            struct address hop = address_read_hop(text);

            if (span_is(text, "unix:"))
                hop.family = FAMILY_UNIX;
            if (text.length == 0)
                continue;
            if (!networks_contain(proxies, &hop)) {
                furthest = hop;
                ends_at_invalid_hop = hop.family == FAMILY_NONE;
            } else if (furthest.family == FAMILY_NONE) {
                furthest = hop;
            }
        }
    }
    if (furthest.family != FAMILY_NONE)
        client->address = furthest;
    if (unlikely(ends_at_invalid_hop))
        client->fallback_cause =
            "a trusted proxy sent an X-Forwarded-For hop that is not an address";
    else if (unlikely(furthest.family == FAMILY_NONE))
        client->fallback_cause = "a trusted proxy sent no X-Forwarded-For header";
}

void client_find(const ratemap_http_request *request, const struct networks *proxies,
                 struct client *client)
{
    find_peer(request, client);
    client->fallback_cause = NULL;
    if (unlikely(client->address.family == FAMILY_NONE) && request->peer)
        client->fallback_cause = "the connection has no IP address";
    client->is_via_proxy = proxies && networks_contain(proxies, &client->address);
    if (client->is_via_proxy)
        follow_hops(request, proxies, client);
    if (unlikely(client->address.family == FAMILY_UNIX) && !client->fallback_cause)
        client->fallback_cause =
            "the client is a Unix socket; add `unix` to trusted_proxies if it is a proxy";
}

/* An IPv6 client can use any address in its prefix, so the prefix is the key. */
static int address_key(const struct address *address, unsigned ipv6_prefix, char *key)
{
    if (address->family != FAMILY_IPV6)
        return (int)(address_put(key, address, IPV4_BITS) - key);

    struct address network = *address;
    unsigned bits = address_reduce_ipv6(&network, ipv6_prefix);
    return (int)(address_put(key, &network, bits) - key);
}

int client_key(const struct client *client, unsigned ipv6_prefix, char key[RATEMAP_KEY_MAX])
{
    if (client->address.family != FAMILY_NONE)
        return address_key(&client->address, ipv6_prefix, key);
    if (client->name.length > RATEMAP_KEY_MAX)
        return RATEMAP_ERR_KEY;
    memcpy(key, client->name.start, client->name.length);
    return (int)client->name.length;
}

static int key_of_address(const ratemap *map, struct address address, char *key)
{
    if (!map || !key || address_bits(&address) == 0)
        return RATEMAP_ERR_ARGUMENT;

    int length = address_key(&address, map_http(map).ipv6_prefix, key);
    key[length] = '\0';
    return length;
}

int ratemap_address_key(const ratemap *map, const struct sockaddr *address,
                        char key[RATEMAP_ADDRESS_KEY_SIZE])
{
    return address ? key_of_address(map, address_of_socket(address), key) : RATEMAP_ERR_ARGUMENT;
}

int ratemap_address_text_key(const ratemap *map, ratemap_text address,
                             char key[RATEMAP_ADDRESS_KEY_SIZE])
{
    return key_of_address(map, address_read_hop(span_from(address)), key);
}
