/* A route's conditions besides its method and path: `from`, `when`, `host` and `user_agent`. */
#pragma once

#include "config/route.h"
#include "http/client.h"

/* Sets `has_two_hosts` if the route asks for the host, and the request names two. */
bool conditions_hold(const struct route *route, const ratemap_http_request *request,
                     const struct client *client, bool *has_two_hosts);
