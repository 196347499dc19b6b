/* Builds a route's key from the parts of a request. */
#pragma once

#include "base/url.h"
#include "config/route.h"
#include "http/client.h"

/* The parts of a request that are parsed once for all its keys. */
struct parsed_request {
    const ratemap_http_request *request;
    struct client client;
    unsigned ipv6_prefix;
    struct span query;
    struct path path;
};

/* Returns the key's length, or RATEMAP_ERR_KEY. */
int key_build(const struct parsed_request *parsed, const struct route_limit *limit,
              char key[RATEMAP_KEY_MAX]);
