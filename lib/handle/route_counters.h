/* The counters of routes. No decision depends on them. */
#pragma once

#include "handle/handles.h"

/* Counts an admitted or denied check, unless `route` is NULL. */
void route_count(ratemap_route *route, int status);

/* The same for requests that routes have made. An admission counts in each of those routes, and a
 * denial only in the one whose request gave `out`. `each` may be NULL. */
void routes_count(const ratemap_request *requests, size_t count, const ratemap_decision *out,
                  const ratemap_decision *each);

void route_count_key_fallback(ratemap_route *route);
void route_count_response_fallback(ratemap_route *route);
