/* Builds a key from a value or from the parts of a request. key.c states the rules. */
#pragma once

#include <netinet/in.h>

#include "base/url.h"
#include "config/route.h"
#include "handle/map.h"
#include "http/body.h"
#include "http/client.h"
#include "http/joined.h"
#include "http/spelling.h"

/* The parts of a request that are parsed once for all its keys. */
struct parsed_request {
    const ratemap_http_request *request;
    struct client client;
    unsigned ipv6_prefix;
    struct span query;
    struct span path;         /* normalized, so the root is empty */
    struct span matched_path; /* as the route has matched it, which may be without a mount */
    struct body body;
    const ratemap_descriptor_entry *entries; /* set only for a descriptor */

    /* Starts as NULL. key_build sets it to a part that the request lacks, so that the key is the
     * client's address instead, or to an `ip` part if the client has a `fallback_cause`. */
    const struct key_part *missing_part;
};

/* Why a key is not the one that its route asks for. */
struct key_fallback {
    ratemap_route *route; /* NULL if no key fell back; the rest is then not set */
    struct key_part part;
    const char *client_cause; /* static text, if the part is `ip` */
};

/* `parsed` has a `missing_part`. */
static inline struct key_fallback key_fallback_of(const struct parsed_request *parsed,
                                                  ratemap_route *route)
{
    const struct key_part *part = parsed->missing_part;

    return (struct key_fallback){route, *part,
                                 part->kind == PART_IP ? parsed->client.fallback_cause : NULL};
}

/* Returns the key's length, or RATEMAP_ERR_KEY. */
int key_build(struct parsed_request *parsed, const struct route_limit *limit,
              char key[RATEMAP_KEY_MAX]);

#define KEY_QUOTE        '='
#define GROUP_DIGITS_MAX 4

/* This also matches the start of a compound key such as ip+path. */
static inline bool may_be_address(struct span value)
{
    size_t dots = 0, colons = 0;

    for (size_t i = 0; value.start[i] != '.' && value.start[i] != ':'; i++) {
        if (i == GROUP_DIGITS_MAX || i + 1 == value.length)
            return false;
    }
    for (size_t i = 0; i < value.length && value.start[i] != '+'; i++) {
        char byte = value.start[i];
        if (!(byte >= '.' && byte <= ':') && !(byte >= 'a' && byte <= 'f')) /* ./0-9: */
            return false;
        dots += byte == '.';
        colons += byte == ':';
    }
    return dots == 3 || colons >= 2;
}

/* `value` is not empty. */
static inline bool key_needs_quote(struct span value)
{
    char first = value.start[0];

    if (first > 'f' || (first >= 'A' && first <= 'Z'))
        return unlikely(value.length == 4) && memcmp(value.start, "unix", 4) == 0;
    return unlikely(first == KEY_QUOTE) || unlikely(may_be_address(value)) ||
           (unlikely(value.length == 3) && memcmp(value.start, "all", 3) == 0);
}

/* nginx strips spaces from the ends of a header, but not tabs. Applications strip both. */
static inline bool has_outer_tab(struct span value)
{
    return value.start[0] == '\t' || value.start[value.length - 1] == '\t';
}

/* Whether it starts like Bearer or Basic, but not in the usual spelling. */
static inline bool may_be_unusual_credentials(struct span value)
{
    size_t length = strlen("bear");

    return unlikely((value.start[0] | ('a' - 'A')) == 'b') && !has_usual_scheme(value) &&
           value.length > length &&
           (span_is(span_head(value, length), "bear") || span_is(span_head(value, length), "basi"));
}

static ALWAYS_INLINE bool may_need_respelling(const ratemap_http_request *request,
                                              struct span value)
{
    return value.length > 0 && (has_outer_tab(value) || may_be_unusual_credentials(value) ||
                                may_be_joined(request, value));
}

/* The slow cases of key_as_spelled: the client's address, or a value in `key` that needs a quote.
 */
int key_by_client(const ratemap *map, const ratemap_http_request *request, char *key,
                  size_t value_length, const char **fallback_cause);

/* ratemap_http_key for valid arguments, a refreshed map and a value that needs no respelling. It
 * writes at most one byte more than the value, or RATEMAP_ADDRESS_KEY_SIZE bytes for the address of
 * a `peer`. A key that is as long as the value is a copy of it. If the key is an address that is
 * not the client's own, it sets `fallback_cause`, which may be NULL. */
static ALWAYS_INLINE int key_as_spelled(const ratemap *map, const ratemap_http_request *request,
                                        struct span value, char *key, const char **fallback_cause)
{
    if (value.length > 0) {
        bool needs_quote = key_needs_quote(value);

        memmove(key, value.start, value.length);
        if (unlikely(needs_quote))
            return key_by_client(map, request, key, value.length, NULL);
        return (int)value.length;
    }
    if (unlikely(!request->peer || request->peer->sa_family != AF_INET ||
                 atomic_load(&map->cached.has_proxies)))
        return key_by_client(map, request, key, 0, fallback_cause);

    const uint8_t *address =
        (const uint8_t *)request->peer + offsetof(struct sockaddr_in, sin_addr);
    return (int)(address_put_ipv4(key, address) - key);
}
