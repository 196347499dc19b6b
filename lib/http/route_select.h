/* Selects the routes for one reading of a request's path. This is inline, because every request
 * that is checked by the routes runs it. */
#pragma once

#include "http/conditions.h"
#include "http/key.h"

/* One more than can apply a limit, so that having too many is noticed. */
#define CONTINUED_MAX (RATEMAP_ROUTE_POLICIES_MAX + 1)

struct selected_route {
    size_t index;
    struct span path; /* the one that it has matched */
};

/* The routes that match, up to the first one without `continue`. */
struct selection {
    struct selected_route last; /* that one; or its index is where the search had to end */
    size_t continued_count;
    struct selected_route continued[CONTINUED_MAX]; /* in order; any after `last` do not count */
};

struct selector {
    const struct routing *routing;
    struct parsed_request parsed;
    bool knows_client, has_two_hosts;
};

static inline bool route_matches(struct selector *selector, const struct route *route,
                                 struct span path)
{
    struct parsed_request *parsed = &selector->parsed;

    if (!pattern_matches_path(&route->pattern, path) ||
        !pattern_matches_method(&route->pattern, span_from(parsed->request->method)))
        return false;
    if (!selector->knows_client)
        client_find(parsed->request, selector->routing, &parsed->client);
    selector->knows_client = true;
    return !route->has_conditions ||
           conditions_hold(route, parsed->request, &parsed->client, &selector->has_two_hosts);
}

/* The index finds routes in any order. If the list is full, its last route is dropped. */
static inline void selection_add_continued(struct selection *selection, struct selected_route route)
{
    size_t at = selection->continued_count;

    while (at > 0 && selection->continued[at - 1].index >= route.index)
        at--;
    if (at == CONTINUED_MAX ||
        (at < selection->continued_count && selection->continued[at].index == route.index))
        return;
    selection->continued_count += selection->continued_count < CONTINUED_MAX;
    for (size_t i = selection->continued_count - 1; i > at; i--)
        selection->continued[i] = selection->continued[i - 1];
    selection->continued[at] = route;
}

/* Searches the routes before `end`. It replaces `last`, and adds to `continued`. */
static inline void select_by_path(struct selector *selector, struct span path, size_t end,
                                  struct selection *selection)
{
    const struct routing *routing = selector->routing;
    struct index_search search;

    index_search_start(&search, &routing->index, path);
    for (const struct index_node *node; (node = index_search_next(&search));) {
        const uint16_t *numbers = routing->index.numbers + node->first_number;

        for (size_t i = 0; i < node->number_count && numbers[i] < end; i++) {
            const struct route *route = &routing->routes[numbers[i]].route;

            if (!route_matches(selector, route, path))
                continue;
            if (likely(!route->continues))
                end = numbers[i];
            else if (route->limit_count > 0)
                selection_add_continued(selection, (struct selected_route){numbers[i], path});
        }
    }
    selection->last = (struct selected_route){end, path};
}

static inline bool path_is_under(struct span path, struct span mount)
{
    return path.length >= mount.length && memcmp(path.start, mount.start, mount.length) == 0 &&
           (path.length == mount.length || path.start[mount.length] == '/');
}

/* The whole path goes first, because other applications on the host share the routes. */
static inline void select_with_mount(struct selector *selector, struct span path, struct span mount,
                                     size_t end, struct selection *selection)
{
    selection->continued_count = 0;
    select_by_path(selector, path, end, selection);

    size_t index = selection->last.index;
    const struct pattern *pattern =
        index < end ? &selector->routing->routes[index].route.pattern : NULL;
    bool is_specific = pattern && (pattern->length > 0 || pattern->kind == MATCH_EXACT);

    if (mount.length > 0 && !is_specific && path_is_under(path, mount))
        select_by_path(selector, span_tail(path, mount.length), end, selection);
}
