/* Checks a route against the rest of its file: the policies, and the routes before it. */
#pragma once

#include "config/policy.h"
#include "config/route.h"

struct route_context {
    const struct policy *policies;
    size_t policy_count;
    const struct named_route *names;
    const struct route *routes;
    bool has_proxies;
};

/* Checks `routes[index]`, and warns if it can never match. */
bool route_validate(const struct source *source, const struct route_context *context, size_t index);
