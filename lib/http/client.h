/* Finds a request's client IP address, using a header behind trusted proxies. */
#pragma once

#include "handle/region_view.h"
#include "http/request.h"

struct client {
    struct address address;
    struct span name;  /* the peer's name, if it has no address */
    bool is_via_proxy; /* the peer is a trusted proxy */

    /* Why the client's own address is unknown, so that it shares a key with other clients. It is
     * static text for the log, or NULL if the address is known. */
    const char *fallback_cause;
};

/* `routing` may be NULL if no proxy is trusted. */
void client_find(const ratemap_http_request *request, const struct routing *routing,
                 struct client *client);

/* Returns the key's length, or RATEMAP_ERR_KEY for a name that is too long. */
int client_key(const struct client *client, unsigned ipv6_prefix, char key[RATEMAP_KEY_MAX]);

/* The same for the client's network. `ipv4_prefix` is not 0. */
int client_network_key(const struct client *client, unsigned ipv4_prefix, unsigned ipv6_prefix,
                       char key[RATEMAP_KEY_MAX]);
