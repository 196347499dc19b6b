/* A request that a route has made keeps the route's terms in its `reserved` words. The second word
 * is the negative of the first, which tells it from a field of a later release. */
#pragma once

#include "handle/handles.h"

static inline void request_set_terms(ratemap_request *request, const struct route_terms *terms)
{
    request->reserved[0] = (uintptr_t)terms;
    request->reserved[1] = -request->reserved[0];
}

static inline bool request_has_unknown_fields(const ratemap_request *request)
{
    return request->reserved[0] + request->reserved[1] != 0;
}

/* NULL if no route has made the request. */
static inline const struct route_terms *request_terms(const ratemap_request *request)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the struct's fields cannot change their type */
    return (const struct route_terms *)(uintptr_t)request->reserved[0];
}

static inline bool request_needs_response(const ratemap_request *request)
{
    return request_terms(request) && settlement_needs_response(&request_terms(request)->settlement);
}

/* Whether no earlier one of `requests` is from the same route. Routes have made all of them. */
static inline bool request_is_first_of_route(const ratemap_request *requests, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (requests[i].reserved[0] == requests[index].reserved[0])
            return false;
    }
    return true;
}
