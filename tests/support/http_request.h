/* Requests to put to the routes. */
#pragma once

#include <ratemap.h>

/* Whatever is left out is GET, /, 192.0.2.7 and no header. */
struct sent {
    const char *method;
    const char *target;
    const char *peer;
    const char *headers[4]; /* "name: value", with the name in lower case */
};

/* It points into `sent`. */
ratemap_http_request request_of(const struct sent *sent);

/* The name of the route that matches; "" if none does. Fails the test on an error. */
const char *route_for(ratemap *map, struct sent sent);

/* The keys of the route that matches, parted by spaces; or "refused". Valid until the next call. */
const char *keys_for(ratemap *map, struct sent sent);

/* Matches and checks. */
int check_sent(ratemap *map, struct sent sent, ratemap_decision *out);

#define SENT(...) ((struct sent){__VA_ARGS__})
