#include "http/client.h"

#include <string.h>

#include "base/append.h"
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

static bool is_escaped(struct span text, size_t at)
{
    size_t backslashes = 0;

    while (backslashes < at && text.start[at - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* Removes and returns the last item of a list. Reading from the right, a quote that a client has
 * left open cannot hide what a proxy has appended. */
static struct span take_last(struct span *list, char separator, bool has_quotes)
{
    size_t start = list->length;

    for (bool is_quoted = false; start > 0 && (is_quoted || list->start[start - 1] != separator);
         start--)
        is_quoted ^= has_quotes && list->start[start - 1] == '"' && !is_escaped(*list, start - 1);

    struct span item = span_trim(span_tail(*list, start));
    list->length = start - (start > 0);
    return item;
}

/* Finds the address in an element of Forwarded (RFC 7239), such as `for="[::1]:80";proto=http`. */
static struct span forwarded_for(struct span element)
{
    while (element.length > 0) {
        struct span pair = take_last(&element, ';', true);
        if (span_take(&pair, "for="))
            return span_unquoted(pair);
    }
    return element;
}

/* How far a walk from the right gets. A hop is valid only if all to its right are trusted. */
struct walk {
    struct address furthest;
    bool has_stopped, ends_at_invalid_hop;
};

static struct walk walk_line(struct span line, const struct networks *proxies, bool is_forwarded)
{
    struct walk walk = {{FAMILY_NONE, {0}}, false, false};

    while (line.length > 0 && !walk.has_stopped) {
        struct span text = take_last(&line, ',', is_forwarded);
        if (text.length == 0)
            continue;

        struct address hop = address_read_hop(is_forwarded ? forwarded_for(text) : text);
        if (span_is(text, "unix:"))
            hop.family = FAMILY_UNIX;
        walk.has_stopped = !networks_contain(proxies, &hop);
        walk.ends_at_invalid_hop = hop.family == FAMILY_NONE;
        if (!walk.ends_at_invalid_hop)
            walk.furthest = hop;
    }
    return walk;
}

/* The lines come from left to right, so a line at which the walk stops replaces those before it. */
static void follow_hops(const ratemap_http_request *request, const struct routing *routing,
                        struct client *client)
{
    const char *name = routing->options->client_ip_header;
    struct header_lines lines = {request, name[0] ? name : "x-forwarded-for", 0};
    bool is_forwarded = name[0] && strcmp(name, "forwarded") == 0;
    struct walk whole = {{FAMILY_NONE, {0}}, false, false};

    for (struct span line; header_next(&lines, &line);) {
        struct walk walk = walk_line(line, &routing->proxies, is_forwarded);

        if (walk.has_stopped)
            whole = walk;
        else if (whole.furthest.family == FAMILY_NONE)
            whole.furthest = walk.furthest;
    }
    if (whole.furthest.family != FAMILY_NONE)
        client->address = whole.furthest;
    if (unlikely(whole.ends_at_invalid_hop))
        client->fallback_cause =
            name[0] ? "a trusted proxy sent a client_ip_header that is not an address"
                    : "a trusted proxy sent an X-Forwarded-For hop that is not an address";
    else if (unlikely(whole.furthest.family == FAMILY_NONE))
        client->fallback_cause = name[0] ? "a trusted proxy did not send the client_ip_header"
                                         : "a trusted proxy sent no X-Forwarded-For header";
}

void client_find(const ratemap_http_request *request, const struct routing *routing,
                 struct client *client)
{
    find_peer(request, client);
    client->fallback_cause = NULL;
    if (unlikely(client->address.family == FAMILY_NONE) && request->peer)
        client->fallback_cause = "the connection has no IP address";
    client->is_via_proxy = routing && networks_contain(&routing->proxies, &client->address);
    if (client->is_via_proxy)
        follow_hops(request, routing, client);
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

/* A fast path for address_masked and address_put, which also handle IPv6. */
static int ipv4_network_key(const uint8_t *bytes, unsigned prefix, char *key)
{
    uint32_t network;

    memcpy(&network, bytes, sizeof network);
    network &= __builtin_bswap32(UINT32_MAX << (IPV4_BITS - prefix));

    char *end = address_put_ipv4(key, (const uint8_t *)&network);
    return (int)((prefix < IPV4_BITS ? put_decimal(put_text(end, "/"), prefix) : end) - key);
}

int client_network_key(const struct client *client, unsigned ipv4_prefix, unsigned ipv6_prefix,
                       char key[RATEMAP_KEY_MAX])
{
    if (likely(client->address.family == FAMILY_IPV4))
        return ipv4_network_key(client->address.bytes, ipv4_prefix, key);

    struct address network = client->address;
    if (network.family == FAMILY_IPV6)
        address_reduce_ipv6(&network, ipv6_prefix);
    return network.family == FAMILY_IPV4 ? ipv4_network_key(network.bytes, ipv4_prefix, key)
                                         : client_key(client, ipv6_prefix, key);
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
