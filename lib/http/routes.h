/* Route matching for the worker, which also logs what a match could not use. */
#pragma once

#include "http/key.h"

struct match_report {
    struct key_fallback fallback;
    const char *invalid; /* with RATEMAP_ERR_KEY: static text that says what is wrong */
};

/* ratemap_route_match, which also fills `report`. */
int routes_match(ratemap *map, const ratemap_http_request *request, ratemap_match *match,
                 struct match_report *report);

/* ratemap_check_all for requests that any routes have made. It counts the result in those routes,
 * and bans `client` if a policy says so. `out` is not NULL. */
int routes_check_all(const ratemap_request *requests, size_t count, struct address client,
                     ratemap_decision *out, ratemap_decision *each);

/* Counts a key fallback in the route and in the region. */
void route_report_key_fallback(ratemap_route *route);
