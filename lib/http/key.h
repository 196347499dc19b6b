/* The key that a route makes of a request. */
#pragma once

#include "base/url.h"
#include "config/route.h"
#include "http/client.h"

/* What has been worked out about a request. */
struct parsed_request {
    const ratemap_http_request *request;
    struct client client;
    unsigned ipv6_prefix;
    struct span query;
    struct path path;
};

/* Returns the key's length, or RATEMAP_ERR_KEY. */
int key_make(const struct parsed_request *parsed, const struct route_limit *application,
             char key[RATEMAP_KEY_MAX]);
