/* Matches the descriptors of a request to Envoy's rate limit service, and builds their requests. */
#pragma once

#include "http/routes.h"

struct descriptor_match {
    size_t count;
    struct match_report report;
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    char keys[RATEMAP_ROUTE_POLICIES_MAX * RATEMAP_KEY_MAX];
};

/* The value of the first `remote_address` in `count` descriptors. `start` is NULL if there is none.
 */
ratemap_text descriptors_client(const ratemap_descriptor *descriptors, size_t count);

/* Sets each descriptor's outputs, and counts nothing. `http` has the flags, the time and the
 * request's client. Returns RATEMAP_OK or an error. */
int descriptors_match(ratemap *map, const ratemap_http_request *http,
                      const ratemap_descriptor_set *set, struct descriptor_match *match);
