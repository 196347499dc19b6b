/* Checks the limits of a match, and counts the request. */
#include "check/multi_check.h"
#include "check/single.h"
#include "check/tickets.h"
#include "handle/route_counters.h"
#include "http/match_notes.h"
#include "http/routes.h"

void route_report_key_fallback(ratemap_route *route)
{
    http_counters_add(route->map->region.header, HTTP_KEY_FALLBACKS, 1);
    route_count_key_fallback(route);
}

static NEVER_INLINE void count_unusual(const ratemap_match *match)
{
    const struct match_notes *notes = notes_of(match);
    struct region_header *header = notes->map ? notes->map->region.header : NULL;

    if (!match->route)
        http_counters_add(header, HTTP_UNMATCHED, 1);
    if (notes->is_ambiguous)
        http_counters_add(header, HTTP_AMBIGUOUS_PATHS, 1);
    if (notes->fallback_route)
        route_report_key_fallback(notes->fallback_route);
    for (size_t i = 0; notes->lacks_response && i < match->count; i++) {
        if (request_needs_response(&match->requests[i]) &&
            request_is_first_of_route(match->requests, i))
            route_count_response_fallback(request_terms(&match->requests[i])->route);
    }
}

static int report_ban(const ratemap_match *match, ratemap_decision *out, ratemap_decision *each)
{
    if (out)
        ban_fill_decision(match->requests, notes_of(match)->ban_ns, out);
    if (each)
        ban_fill_decision(match->requests, notes_of(match)->ban_ns, each);
    return RATEMAP_DENIED;
}

/* Bans the client if the decision says so. A ticket does that once it is decided, and also counts
 * the result in the routes. */
static ALWAYS_INLINE void ban_or_defer(const struct address *client, int status,
                                       const ratemap_decision *out)
{
    if (status == RATEMAP_PENDING)
        tickets_attribute(out->ticket, true, *client);
    else if (status == RATEMAP_DENIED && unlikely(out->reserved[STARTED_CLIENT_BAN]))
        ban_client(out, client);
}

int routes_check_all(const ratemap_request *requests, size_t count, struct address client,
                     ratemap_decision *out, ratemap_decision *each)
{
    int status = ratemap_check_all(requests, count, out, each);

    if (status != RATEMAP_PENDING)
        routes_count(requests, count, out, each);
    ban_or_defer(&client, status, out);
    return status;
}

int ratemap_route_check(const ratemap_match *match, ratemap_decision *out, ratemap_decision *each)
{
    ratemap_decision unwanted;
    int status = RATEMAP_OK;

    if (!match || match->count > RATEMAP_ROUTE_POLICIES_MAX)
        return ratemap_check_all(NULL, 0, out, NULL);

    const struct match_notes *notes = notes_of(match);
    if (unlikely(notes->ban_ns != 0)) {
        ban_count_denial(match->requests, &notes->client, notes->banned_at_ns);
        return report_ban(match, out, each);
    }
    if (!match->route || notes->fallback_route || notes->is_ambiguous || notes->lacks_response)
        count_unusual(match);

    /* Only the decision tells whether a ban has started, and which route has denied. A ticket must
     * reach the caller. */
    if (!out && (notes->client.family != FAMILY_NONE || notes->has_several_routes) &&
        match->count > 0 && !(match->requests->flags & RATEMAP_NOWAIT))
        out = &unwanted;
    if (match->count > 0)
        status = ratemap_check_all(match->requests, match->count, out, each);
    else if (out)
        *out = (ratemap_decision){.allowed = true};

    if (likely(!notes->has_several_routes) || !out)
        route_count(match->route, status);
    else if (status != RATEMAP_PENDING)
        routes_count(match->requests, match->count, out, each);
    if (out)
        ban_or_defer(&notes->client, status, out);
    return status;
}

/* A policy and key that appear twice are one request with the sum of the costs. */
static int peek_request(const ratemap_match *match, const ratemap_request *request,
                        ratemap_decision *out)
{
    double cost = 0;

    for (const ratemap_request *other = match->requests; other < match->requests + match->count;
         other++) {
        if (other->policy == request->policy && other->key_len == request->key_len &&
            memcmp(other->key, request->key, request->key_len) == 0)
            cost += other->cost;
    }
    return request_peek(request, cost, out);
}

int ratemap_route_peek(const ratemap_match *match, ratemap_decision *out, ratemap_decision *each)
{
    if (!match || match->count > RATEMAP_ROUTE_POLICIES_MAX)
        return ratemap_check_all(NULL, 0, out, NULL);
    if (notes_of(match)->ban_ns != 0)
        return report_ban(match, out, each);

    struct multi_check multi = {match->requests, match->count, .each = each,
                                .chosen.allowed = true};
    int status = RATEMAP_OK;

    multi_check_restart(&multi);
    for (size_t i = 0; i < match->count && status >= 0; i++) {
        ratemap_decision decision;

        status = peek_request(match, &match->requests[i], &decision);
        if (status < 0)
            multi.chosen = decision;
        else
            multi_check_consider(&multi, i, &decision);
    }
    if (multi.chosen.allowed)
        multi.chosen.delay_ns = multi.delay_ns;
    multi_check_report(&multi, multi.chosen.status, out, each);
    return multi.chosen.status;
}
