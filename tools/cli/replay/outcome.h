/* What a logged response means for a check whose route depends on the response. */
#pragma once

#include "replay/log_response.h"

#define ROUTE_NEEDS_RESPONSE                                                                       \
    (RATEMAP_ROUTE_NEEDS_STATUS | RATEMAP_ROUTE_NEEDS_TIME | RATEMAP_ROUTE_NEEDS_HEADER)

/* Why the log does not show what a request has cost. */
enum response_gap { GAP_NONE, GAP_STATUS, GAP_TIME, GAP_HEADER, GAP_DENIED_LIVE, GAP_COUNT };

struct outcome {
    double cost;     /* in all, once it is settled */
    int64_t wait_ns; /* from the check to the response */
    int status;
    bool
        is_known; /* otherwise the request is never settled, as in a server that sees no response */
};

/* `request` is one that `route` has made. */
enum response_gap outcome_find(struct outcome *outcome, const ratemap_request *request,
                               const ratemap_route_info *route,
                               const struct logged_response *logged);
