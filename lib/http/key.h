/* The key that a route makes of a request. */
#pragma once

#include "base/url.h"
#include "http/client.h"
#include "config/route.h"

/* What has been worked out about a request. */
struct arrival {
    const ratemap_http_request *request;
    struct client client;
    unsigned ipv6_prefix;
    struct span query;
    struct path path;
};

/* Returns the key's length, or RATEMAP_ERR_KEY. */
int key_make(const struct arrival *arrival, const struct application *application,
             char key[RATEMAP_KEY_MAX]);
