/* Building HTTP requests, and matching them against a map's routes. */
#pragma once

#include <ratemap.h>

/* The defaults are GET, /, 192.0.2.7 and no headers. */
struct request_spec {
    const char *method;
    const char *target;
    const char *peer;
    const char *headers[4]; /* "name: value", with the name in lower case */
    const char *mount;
    const char *other_target;
    const char *host;
    const char *body;
    uint32_t flags;
};

/* The result points into `spec`. */
ratemap_http_request request_of(const struct request_spec *spec);

/* The name of the route that matches; "" if none does. Fails the test on an error. */
const char *route_for(ratemap *map, struct request_spec spec);

/* The matching route's keys, separated by spaces, or "refused". Valid until the next call. */
const char *keys_for(ratemap *map, struct request_spec spec);

/* The status of ratemap_route_match. */
int match_request(ratemap *map, struct request_spec spec);

/* The result of the last match that one of these functions has made. */
const ratemap_match *last_match(void);

/* Only the `headers` of `spec` are used, and the result points into it. */
ratemap_http_response response_of(int status, const struct request_spec *spec);

/* Matches the request to a route, and checks that route's policies. */
int check_request(ratemap *map, struct request_spec spec, ratemap_decision *out);

#define REQUEST(...) ((struct request_spec){__VA_ARGS__})
