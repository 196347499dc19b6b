#include "handle/route_counters.h"

#include "counters/counters.h"
#include "handle/rcu.h"
#include "handle/request_terms.h"

#define COUNT_IN_ROUTE(route, counter)                                                             \
    do {                                                                                           \
        urcu_bp_read_lock();                                                                       \
        struct route_block *block = atomic_load(&(route)->block);                                  \
        if (block)                                                                                 \
            COUNT(block, counter);                                                                 \
        urcu_bp_read_unlock();                                                                     \
    } while (0)

void route_count(ratemap_route *route, int status)
{
    if (route && status == RATEMAP_OK)
        COUNT_IN_ROUTE(route, allowed);
    else if (route && status == RATEMAP_DENIED)
        COUNT_IN_ROUTE(route, denied);
}

void routes_count(const ratemap_request *requests, size_t count, const ratemap_decision *out,
                  const ratemap_decision *each)
{
    for (size_t i = 0; i < count; i++) {
        ratemap_route *route = request_terms(&requests[i])->route;

        if (out->status == RATEMAP_OK) {
            if (request_is_first_of_route(requests, i))
                route_count(route, RATEMAP_OK);
        } else if (requests[i].policy == out->policy &&
                   (!each || each[i].retry_after_ns == out->retry_after_ns)) {
            route_count(route, out->status);
            return;
        }
    }
}

void route_count_key_fallback(ratemap_route *route)
{
    COUNT_IN_ROUTE(route, key_fallbacks);
}

void route_count_response_fallback(ratemap_route *route)
{
    COUNT_IN_ROUTE(route, response_fallbacks);
}
