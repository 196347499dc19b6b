#include "handle/route_counters.h"

#include "counters/counters.h"
#include "handle/rcu.h"
#include "handle/request_terms.h"

/* The caller must hold the RCU read lock. */
#define COUNT_IN_ROUTE(route, counter)                                                             \
    do {                                                                                           \
        struct route_block *block = atomic_load(&(route)->block);                                  \
        if (block)                                                                                 \
            COUNT(block, counter);                                                                 \
    } while (0)

void route_count(ratemap_route *route, int status)
{
    if (!route)
        return;
    urcu_bp_read_lock();
    if (status == RATEMAP_OK)
        COUNT_IN_ROUTE(route, allowed);
    else if (status == RATEMAP_DENIED)
        COUNT_IN_ROUTE(route, denied);
    urcu_bp_read_unlock();
}

static void count_denial(const ratemap_request *requests, size_t count, const ratemap_decision *out,
                         const ratemap_decision *each)
{
    for (size_t i = 0; i < count; i++) {
        if (requests[i].policy == out->policy &&
            (!each || each[i].retry_after_ns == out->retry_after_ns)) {
            route_count(request_terms(&requests[i])->route, out->status);
            return;
        }
    }
}

void routes_count(const ratemap_request *requests, size_t count, const ratemap_decision *out,
                  const ratemap_decision *each)
{
    if (out->status != RATEMAP_OK) {
        count_denial(requests, count, out, each);
        return;
    }
    urcu_bp_read_lock();
    for (size_t i = 0; i < count; i++) {
        if (request_is_first_of_route(requests, i))
            COUNT_IN_ROUTE(request_terms(&requests[i])->route, allowed);
    }
    urcu_bp_read_unlock();
}

void route_count_key_fallback(ratemap_route *route)
{
    urcu_bp_read_lock();
    COUNT_IN_ROUTE(route, key_fallbacks);
    urcu_bp_read_unlock();
}

void route_count_response_fallback(ratemap_route *route)
{
    urcu_bp_read_lock();
    COUNT_IN_ROUTE(route, response_fallbacks);
    urcu_bp_read_unlock();
}
