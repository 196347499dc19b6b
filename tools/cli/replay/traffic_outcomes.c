#include "replay/traffic_outcomes.h"

#include "replay/alloc.h"

static bool is_first_of_policy(const struct check_set *set, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (set->matched[i].policy == set->matched[index].policy)
            return false;
    }
    return true;
}

static void count_in_flight_gaps(struct traffic *traffic, const struct check_set *set,
                                 const struct logged_response *response)
{
    if (response->end_ns - response->start_ns == response->duration_ns)
        return;
    for (size_t i = 0; i < set->matched_count; i++) {
        struct replay_policy *policy = traffic_find_policy(traffic, set->matched[i].policy);

        if (policy->info.is_in_flight && is_first_of_policy(set, i))
            ++*(set->has_response_time ? &policy->rounded_down : &policy->skipped);
    }
}

void traffic_add_outcomes(struct traffic *traffic, const struct check_set *set,
                          const struct logged_response *response)
{
    size_t counted_route = SIZE_MAX; /* a gap counts once for all the checks of a route */
    size_t first = traffic->charge_count - set->limit_count;

    traffic->outcomes = array_reserve(traffic->outcomes, &traffic->outcome_capacity,
                                      traffic->charge_count, sizeof *traffic->outcomes);
    for (size_t i = 0; i < set->limit_count; i++) {
        const struct route_check *check = &set->checks[i];
        struct replay_route *route = &traffic->routes[check->route];
        struct outcome *outcome = &traffic->outcomes[first + i];

        if (check->takes_permit) {
            *outcome = (struct outcome){.wait_ns = response->end_ns - response->start_ns,
                                        .is_known = true};
        } else if (check->needs_response) {
            route->gaps[outcome_find(outcome, &check->request, &route->info, response)] +=
                check->route != counted_route;
            counted_route = check->route;
        }
    }
    count_in_flight_gaps(traffic, set, response);
}
