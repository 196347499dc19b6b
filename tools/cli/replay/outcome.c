#include "replay/outcome.h"

#include "replay/text.h"

#define STATUS_UNASSIGNED 498

struct header_lookup {
    const struct logged_response *logged;
    bool was_asked;
    ratemap_text value;
};

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    struct header_lookup *lookup = context;

    if ((*cursor)++ > 0)
        return false;
    lookup->was_asked = true;
    *value = lookup->value = log_response_header(lookup->logged, name);
    return value->length > 0;
}

static double cost_for_status(const ratemap_request *request, int status)
{
    ratemap_http_response response = {
        .size = sizeof response, .status = status, .elapsed_ns = NS_PER_SECOND};

    return ratemap_final_cost(request, &response);
}

/* The application never answered a request that the limiter denied. Only a route that lists 429 by
 * its number, and not by its class, expects that status from the application. */
static bool was_denied_live(const ratemap_request *request, int status)
{
    return status == STATUS_DENIED &&
           cost_for_status(request, status) == cost_for_status(request, STATUS_UNASSIGNED);
}

enum response_gap outcome_find(struct outcome *outcome, const ratemap_request *request,
                               const ratemap_route_info *route,
                               const struct logged_response *logged)
{
    *outcome = (struct outcome){0};
    if ((route->needs & RATEMAP_ROUTE_NEEDS_STATUS) && logged->status == NO_STATUS)
        return GAP_STATUS;
    if ((route->needs & RATEMAP_ROUTE_NEEDS_TIME) && logged->duration_ns == NO_DURATION)
        return GAP_TIME;
    if (was_denied_live(request, logged->status))
        return GAP_DENIED_LIVE;

    struct header_lookup lookup = {.logged = logged};
    ratemap_http_response response = {
        .size = sizeof response,
        .status = logged->status == NO_STATUS ? 0 : logged->status,
        .elapsed_ns = logged->duration_ns == NO_DURATION ? 0 : logged->duration_ns,
        .next_header = next_header,
        .context = &lookup,
    };

    *outcome = (struct outcome){ratemap_final_cost(request, &response),
                                logged->end_ns - logged->start_ns, response.status, true};

    /* The library also reads a list of values, so the cost shows whether it has found one. */
    bool lacks_cost = lookup.was_asked && !ratemap_parse_cost(lookup.value, &(double){0}) &&
                      outcome->cost == cost_for_status(request, response.status);
    return lacks_cost ? GAP_HEADER : GAP_NONE;
}
