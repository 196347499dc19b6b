/* Who has sent a request. */
#pragma once

#include "http/request.h"
#include "config/networks.h"

struct client {
    struct address address;
    struct span name;  /* what the peer was called, if that is no address */
    bool is_via_proxy; /* a trusted one */
};

/* `proxies` is NULL if none is trusted. */
void client_find(const ratemap_http_request *request, const struct networks *proxies,
                 struct client *client);

/* Returns the key's length, or RATEMAP_ERR_KEY for a name that is too long. */
int client_key(const struct client *client, unsigned ipv6_prefix, char key[RATEMAP_KEY_MAX]);
