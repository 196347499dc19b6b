#include "replay/check_set.h"

#include <math.h>

#include "replay/alloc.h"

/* A NULL handle gives the element for requests that match no route. */
static uint16_t route_index(const struct traffic *traffic, const ratemap_route *handle)
{
    uint16_t index = 0;

    while (traffic->routes[index].handle != handle)
        index++;
    return index;
}

static void add_route(struct check_set *set, uint16_t route)
{
    for (size_t i = 0; i < set->route_count; i++) {
        if (set->routes[i] == route)
            return;
    }
    set->routes[set->route_count++] = route;
}

static void add_check(struct traffic *traffic, struct check_set *set, uint16_t match_index)
{
    struct route_check check = {.request = set->matched[match_index], .match_index = match_index};

    if (traffic->is_by_address)
        check.request =
            (ratemap_request){.policy = check.request.policy, .cost = 1, .flags = RATEMAP_AT};
    check.route = route_index(traffic, ratemap_request_route(&check.request));
    add_route(set, check.route);

    struct replay_policy *policy = traffic_find_policy(traffic, check.request.policy);
    check.policy = (uint16_t)(policy - traffic->policies);
    check.takes_permit = policy->info.is_in_flight;
    check.needs_response = traffic->routes[check.route].info.needs & ROUTE_NEEDS_RESPONSE;
    policy->needs_response |= check.needs_response || check.takes_permit;
    policy->has_fractional_cost |= check.request.cost != floor(check.request.cost);
    if (!check.takes_permit || set->has_response_time)
        set->checks[set->check_count++] = check;
}

static const struct check_set *add_set(struct traffic *traffic, uint16_t route,
                                       const ratemap_request *requests, size_t count,
                                       bool has_response_time)
{
    traffic->sets = array_reserve(traffic->sets, &traffic->set_capacity, traffic->set_count + 1,
                                  sizeof *traffic->sets);

    struct check_set *set = &traffic->sets[traffic->set_count];
    *set = (struct check_set){
        .checks = xcalloc(count + 1, sizeof *set->checks),
        .route = route,
        .next = traffic->routes[route].first_set,
        .has_response_time = has_response_time,
        .matched = memcpy(xcalloc(count, sizeof *requests), requests, count * sizeof *requests),
        .matched_count = count,
    };
    traffic->routes[route].first_set = (uint16_t)traffic->set_count++;

    for (size_t i = 0; i < count; i++)
        add_check(traffic, set, (uint16_t)i);
    if (count == 0)
        add_route(set, route);
    set->limit_count = set->check_count;
    for (size_t i = 0; i < set->limit_count; i++)
        traffic->policies[set->checks[i].policy].shares_requests |= set->limit_count > 1;
    if (traffic->has_client_bans)
        set->checks[set->check_count++].policy = (uint16_t)(traffic->policy_count - 1);
    return set;
}

void check_set_add_fixed(struct traffic *traffic, const struct policy_list *fixed)
{
    add_set(traffic, 0, fixed->requests, fixed->count, false);
    add_set(traffic, 0, fixed->requests, fixed->count, true);
}

/* A request's `reserved` words stand for its route. */
static bool is_set_of(const struct check_set *set, const ratemap_match *match)
{
    if (set->matched_count != match->count)
        return false;
    for (size_t i = 0; i < match->count; i++) {
        const ratemap_request *known = &set->matched[i], *request = &match->requests[i];

        if (known->policy != request->policy || known->cost != request->cost ||
            memcmp(known->reserved, request->reserved, sizeof known->reserved) != 0)
            return false;
    }
    return true;
}

const struct check_set *check_set_find(struct traffic *traffic, const ratemap_match *match,
                                       bool has_response_time)
{
    uint16_t route = route_index(traffic, match->route);

    for (uint16_t i = traffic->routes[route].first_set; i != NO_CHECK_SET;
         i = traffic->sets[i].next) {
        if (traffic->sets[i].has_response_time == has_response_time &&
            is_set_of(&traffic->sets[i], match))
            return &traffic->sets[i];
    }
    return traffic->set_count < NO_CHECK_SET
               ? add_set(traffic, route, match->requests, match->count, has_response_time)
               : NULL;
}
