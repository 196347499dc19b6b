/* Matches a request against the routes, and builds the requests of those that it selects. */
#include "http/routes.h"

#include <string.h>

#include "handle/map.h"
#include "handle/rcu.h"
#include "handle/request_terms.h"
#include "http/acl.h"
#include "http/cors.h"
#include "http/match_notes.h"
#include "http/readings.h"
#include "http/route_select.h"

struct matcher {
    struct selector selector;
    struct acl_result acl;
    ratemap_match *match;
    char *next_key;
    struct match_report *report;

    /* The indexes of the first route that was selected, and of the first that applies a limit. */
    size_t first, first_limited;
    size_t earlier_count; /* the requests that earlier readings have made */
};

static int fail_match(struct matcher *matcher, const char *cause)
{
    matcher->report->invalid = cause;
    return RATEMAP_ERR_KEY;
}

/* ---- Building a route's requests ---- */

static size_t space_left(const struct matcher *matcher)
{
    return (size_t)(matcher->match->keys + sizeof matcher->match->keys - matcher->next_key);
}

static bool applies_limits(const struct matcher *matcher, const struct route *route)
{
    return route->limit_count > 0 && !matcher->acl.is_allowed &&
           !networks_contain(&route->exempt, &matcher->selector.parsed.client.address);
}

/* Only one reading of a request is served, so a key that several of them charge pays once. */
static NEVER_INLINE bool merge_request(ratemap_request *requests, size_t count,
                                       const ratemap_request *request)
{
    ratemap_request *same = NULL;

    for (ratemap_request *other = requests; other < requests + count; other++) {
        if (other->policy != request->policy || other->key_len != request->key_len ||
            memcmp(other->key, request->key, request->key_len) != 0)
            continue;
        if (request_terms(other) == request_terms(request))
            return true;
        if (!request_needs_response(other) && !request_needs_response(request))
            same = other;
    }
    if (same && same->cost < request->cost)
        same->cost = request->cost;
    return same;
}

static NEVER_INLINE void record_fallback(struct matcher *matcher, ratemap_route *route)
{
    struct parsed_request *parsed = &matcher->selector.parsed;

    matcher->report->fallback = key_fallback_of(parsed, route);
    notes_of(matcher->match)->fallback_route = route;
    parsed->missing_part = NULL;
}

static NEVER_INLINE int open_body(struct matcher *matcher, const struct route *route)
{
    struct parsed_request *parsed = &matcher->selector.parsed;
    int status = body_open(&parsed->body, parsed->request, route->body_types);

    return status == RATEMAP_ERR_KEY
               ? fail_match(matcher, "the body is incomplete, or is not valid JSON")
               : status;
}

static int add_request(struct matcher *matcher, const struct route_view *view, size_t index,
                       uint32_t flags)
{
    struct parsed_request *parsed = &matcher->selector.parsed;
    ratemap_match *match = matcher->match;
    int length = likely(space_left(matcher) >= RATEMAP_KEY_MAX)
                     ? key_build(parsed, &view->route.limits[index], matcher->next_key)
                     : RATEMAP_ERR_KEY;

    if (unlikely(length < 0))
        return fail_match(matcher, "a part of the key is too long, is not a single value, or is "
                                   "given twice");

    /* Building the request in place avoids a store-forwarding stall. */
    ratemap_request spare;
    ratemap_request *request =
        likely(match->count < RATEMAP_ROUTE_POLICIES_MAX) ? &match->requests[match->count] : &spare;

    request->policy = view->policies[index];
    request->key = matcher->next_key;
    request->key_len = (size_t)length;
    request->cost = view->cost;
    request->flags = flags;
    request->now_ns = parsed->request->now_ns;
    request_set_terms(request, view->terms);
    if (unlikely(matcher->earlier_count > 0) &&
        merge_request(match->requests, matcher->earlier_count, request))
        return RATEMAP_OK;
    if (unlikely(request == &spare))
        return fail_match(matcher, "the routes that it matches have more than 16 limits together");
    match->count++;
    matcher->next_key += length;
    return RATEMAP_OK;
}

/* The requests from `first` on are those of a route with this settlement. */
static void note_settlement(struct matcher *matcher, const struct settlement *settlement,
                            size_t first)
{
    struct match_notes *notes = notes_of(matcher->match);

    notes->unsettled |= (uint16_t)((1U << matcher->match->count) - (1U << first));
    notes->needs_clock |=
        settlement->rule == STATUS_REFUNDS || settlement->source == COST_RESPONSE_TIME;
    notes->lacks_response = !(matcher->selector.parsed.request->flags & RATEMAP_SEES_RESPONSE);
}

static int add_requests(struct matcher *matcher, const struct route_view *view)
{
    const struct route *route = &view->route;
    size_t first = matcher->match->count;
    uint32_t flags = request_flags(matcher->selector.parsed.request) | view->flags;
    int status = unlikely(route->body_types) ? open_body(matcher, route) : RATEMAP_OK;

    for (size_t i = 0; i < route->limit_count && status == RATEMAP_OK; i++)
        status = add_request(matcher, view, i, flags);
    if (settlement_needs_response(&route->settlement))
        note_settlement(matcher, &route->settlement, first);
    if (unlikely(matcher->selector.parsed.missing_part) && status == RATEMAP_OK)
        record_fallback(matcher, view->handle);
    return status;
}

static int apply_route(struct matcher *matcher, struct selected_route selected)
{
    const struct route_view *view = &matcher->selector.routing->routes[selected.index];

    matcher->first = min_u64(matcher->first, selected.index);
    if (!applies_limits(matcher, &view->route))
        return RATEMAP_OK;
    notes_of(matcher->match)->has_several_routes |=
        matcher->match->count > 0 && selected.index != matcher->first_limited;
    matcher->first_limited = min_u64(matcher->first_limited, selected.index);
    matcher->selector.parsed.matched_path = selected.path;
    return add_requests(matcher, view);
}

/* `end` is where the search had to end. */
static int apply_selection(struct matcher *matcher, const struct selection *selection, size_t end)
{
    int status = RATEMAP_OK;
    bool is_last = false;

    if (unlikely(matcher->selector.has_two_hosts))
        return fail_match(matcher, "it names two different hosts");
    for (size_t i = 0; !is_last && status == RATEMAP_OK; i++) {
        is_last = i == selection->continued_count ||
                  selection->continued[i].index > selection->last.index;
        if (unlikely(i == CONTINUED_MAX))
            return fail_match(matcher, "it matches more than 16 routes that continue");
        if (!is_last || selection->last.index < end)
            status = apply_route(matcher, is_last ? selection->last : selection->continued[i]);
    }
    return status;
}

/* ---- Readings ---- */

static int match_plain_path(struct matcher *matcher)
{
    size_t end = matcher->selector.routing->count;
    struct selection selection;

    selection.continued_count = 0;
    select_by_path(&matcher->selector, matcher->selector.parsed.path, end, &selection);
    return apply_selection(matcher, &selection, end);
}

/* The lowest and highest index at which a reading's routes end. The number of routes means none. */
struct ends {
    size_t lowest, highest;
};

/* Most readings select the same routes as the one before. That needs no new keys, unless they are
 * made from the path, and so a body is not searched once for each reading. */
static bool adds_nothing(const struct routing *routing, const struct selection *selection,
                         const struct selection *before)
{
    size_t last = selection->last.index;

    if (last != before->last.index || selection->continued_count != before->continued_count ||
        (last < routing->count && routing->routes[last].route.has_path_key))
        return false;
    for (size_t i = 0; i < selection->continued_count; i++) {
        size_t index = selection->continued[i].index;
        if (index != before->continued[i].index || routing->routes[index].route.has_path_key)
            return false;
    }
    return true;
}

/* Charges the routes of every reading, so that no reading escapes a limit or gains an exemption.
 *
 * Honest clients use aliases. An alias therefore adds only a route that comes before the path's own
 * route: "/index.php/login" adds a strict "/login", but "/remote.php/dav" adds no catch-all. */
static FLATTEN int add_readings(struct matcher *matcher, struct span target, struct span mount,
                                struct ends *ends)
{
    const struct routing *routing = matcher->selector.routing;
    struct parsed_request *parsed = &matcher->selector.parsed;
    struct queries queries = queries_of(span_from(parsed->request->target));
    bool is_loose = routing->options->has_loose_paths;
    struct selection selections[2];
    struct readings readings;
    char key_path[RATEMAP_KEY_MAX];

    if (!readings_find(target, is_loose, matcher->next_key, space_left(matcher), &readings))
        return fail_match(matcher, "the path has too many readings");
    matcher->next_key += readings.bytes_used;
    if (is_loose && mount.length <= space_left(matcher)) {
        mount = (struct span){matcher->next_key, path_loosen(mount, matcher->next_key)};
        matcher->next_key += mount.length;
    }
    for (size_t i = 0; i < readings.count; i++) {
        size_t end = i < readings.first_alias ? routing->count : ends->highest;
        struct selection *selection = &selections[i % 2];

        select_with_mount(&matcher->selector, readings.paths[i], mount, end, selection);
        ends->lowest = min_u64(ends->lowest, selection->last.index);
        ends->highest = max_u64(ends->highest, selection->last.index);
        if (i > 0 && !matcher->selector.has_two_hosts &&
            adds_nothing(routing, selection, &selections[(i - 1) % 2]))
            continue;

        parsed->path = reading_for_key(readings.paths[i], key_path);
        for (size_t k = 0; k < queries.count; k++) {
            parsed->query = queries.list[k];
            matcher->earlier_count = matcher->match->count;

            int status = apply_selection(matcher, selection, end);
            if (status != RATEMAP_OK)
                return status;
        }
    }
    return RATEMAP_OK;
}

static NEVER_INLINE int match_any_path(struct matcher *matcher)
{
    const ratemap_http_request *request = matcher->selector.parsed.request;
    struct ends ends = {matcher->selector.routing->count, 0};
    bool has_mounts = HAS_FIELD(request, other_mount);

    int status = add_readings(matcher, span_from(request->target),
                              has_mounts ? span_from(request->mount) : span_of(""), &ends);
    if (status == RATEMAP_OK && has_mounts && request->other_target.length > 0)
        status = add_readings(matcher, span_from(request->other_target),
                              span_from(request->other_mount), &ends);
    notes_of(matcher->match)->is_ambiguous = ends.lowest != ends.highest;
    return status;
}

/* ---- The whole request ---- */

static bool has_mount_or_other_target(const ratemap_http_request *request)
{
    return HAS_FIELD(request, other_mount) &&
           (request->mount.length | request->other_target.length);
}

static int match_routes(struct matcher *matcher)
{
    const struct routing *routing = matcher->selector.routing;
    struct parsed_request *parsed = &matcher->selector.parsed;
    int status = RATEMAP_OK;

    matcher->acl.is_allowed |= cors_is_preflight(routing->options, parsed->request);
    matcher->first = matcher->first_limited = routing->count;
    if (likely(
            !has_mount_or_other_target(parsed->request) &&
            target_is_plain(span_from(parsed->request->target), &parsed->path, &parsed->query)) &&
        (likely(!routing->options->has_loose_paths) || path_stays_plain(&parsed->path)))
        status = match_plain_path(matcher);
    else if (routing->count > 0)
        status = match_any_path(matcher);

    size_t index = matcher->match->count > 0 ? matcher->first_limited : matcher->first;
    if (index < routing->count)
        matcher->match->route = routing->routes[index].handle;
    return status;
}

static int match_ban(struct matcher *matcher, ratemap *map)
{
    const struct parsed_request *parsed = &matcher->selector.parsed;
    ratemap_match *match = matcher->match;
    int length = client_key(&parsed->client, parsed->ipv6_prefix, match->keys);

    ban_request_init(&match->requests[match->count++], map, match->keys, length);
    notes_of(match)->client = parsed->client.address;
    notes_of(match)->ban_ns = matcher->acl.ban_ns;
    notes_of(match)->banned_at_ns = matcher->acl.now;
    return RATEMAP_OK;
}

/* Returns RATEMAP_PENDING if the region view has become stale. */
static int match_in(struct matcher *matcher, ratemap *map, const struct region_view *region_view)
{
    struct parsed_request *parsed = &matcher->selector.parsed;
    bool has_records = region_view->records.current.header;

    matcher->selector.routing = &region_view->routing;
    matcher->selector.knows_client = has_records;
    matcher->acl = (struct acl_result){0};
    parsed->ipv6_prefix = region_view->revision.catalog->ipv6_prefix;

    if (has_records) {
        client_find(parsed->request, &region_view->routing, &parsed->client);
        if (unlikely(!acl_check_client(map, region_view, parsed->request, &parsed->client.address,
                                       &matcher->acl)))
            return RATEMAP_PENDING;
        if (unlikely(matcher->acl.ban_ns != 0))
            return match_ban(matcher, map);
    }

    int status = match_routes(matcher);
    if (has_records)
        notes_of(matcher->match)->client = address_to_ban(&parsed->client);
    return status;
}

FLATTEN int routes_match(ratemap *map, const ratemap_http_request *request, ratemap_match *match,
                         struct match_report *report)
{
    struct matcher matcher; /* each field is set before its use */
    struct parsed_request *parsed = &matcher.selector.parsed;
    ratemap_error error;
    int status;

    report->fallback.route = NULL;
    if (match)
        memset(match, 0, offsetof(ratemap_match, requests));
    if (unlikely(!map || !match || !request_is_valid(request)))
        return RATEMAP_ERR_ARGUMENT;

    notes_of(match)->map = map;
    parsed->request = request;
    parsed->missing_part = NULL;
    parsed->body = (struct body){0};
    matcher.selector.has_two_hosts = false;
    matcher.match = match;
    matcher.next_key = match->keys;
    matcher.report = report;
    matcher.earlier_count = 0;

    do {
        if (unlikely(!map_is_current(map)) && !map_refresh(map, &error))
            return error.code;
        urcu_bp_read_lock();
        status = match_in(&matcher, map, atomic_load(&map->region_view));
        urcu_bp_read_unlock();
    } while (unlikely(status == RATEMAP_PENDING));

    body_close(&parsed->body);
    if (unlikely(status != RATEMAP_OK))
        match->count = 0;
    return status;
}

int ratemap_route_match(ratemap *map, const ratemap_http_request *request, ratemap_match *match)
{
    struct match_report unwanted;

    return routes_match(map, request, match, &unwanted);
}
