/* Matches a request against the routes. */
#include "http/routes.h"

#include <string.h>

#include "handle/map.h"
#include "handle/rcu.h"
#include "http/key.h"
#include "http/match_notes.h"
#include "http/readings.h"

struct matcher {
    const struct routing *routing;
    struct parsed_request parsed;
    bool knows_client;
    struct acl_result acl;
    ratemap_match *match;
    char *next_key;
    struct key_fallback *fallback;
};

/* Only the last value counts, because a proxy appends its value to any that the client sent. A
 * server may have joined the lines with commas. */
static bool condition_holds(const struct condition *when, const struct parsed_request *parsed)
{
    struct header_lines lines = {parsed->request, when->header.name, 0};
    struct span wanted = span_of(when->value), last = {"", 0};

    if (wanted.length == 0 || !parsed->client.is_via_proxy)
        return wanted.length == 0;
    for (struct span line; header_next(&lines, &line);)
        last = line;
    if (last.length < wanted.length)
        return false;

    size_t start = last.length - wanted.length;
    struct span before = span_trim(span_head(last, start));
    return memcmp(last.start + start, wanted.start, wanted.length) == 0 &&
           (before.length == 0 || before.start[before.length - 1] == ',');
}

static bool route_matches(struct matcher *matcher, const struct route *route, struct span path)
{
    struct parsed_request *parsed = &matcher->parsed;

    if (!pattern_matches_path(&route->pattern, path) ||
        !pattern_matches_method(&route->pattern, span_from(parsed->request->method)))
        return false;
    if (!matcher->knows_client)
        client_find(parsed->request, &matcher->routing->proxies, &parsed->client);
    matcher->knows_client = true;
    return condition_holds(&route->when, parsed);
}

/* Returns the index of the first route before `end` that matches, or `end`. */
static size_t find_route(struct matcher *matcher, struct span path, size_t end)
{
    const struct routing *routing = matcher->routing;
    struct index_search search;

    index_search_start(&search, &routing->index, path);
    for (const struct index_node *node; (node = index_search_next(&search));) {
        const uint16_t *numbers = routing->index.numbers + node->first_number;

        for (size_t i = 0; i < node->number_count && numbers[i] < end; i++) {
            if (route_matches(matcher, &routing->routes[numbers[i]].route, path))
                end = numbers[i];
        }
    }
    return end;
}

static bool is_under(struct span path, struct span mount)
{
    return path.length >= mount.length && memcmp(path.start, mount.start, mount.length) == 0 &&
           (path.length == mount.length || path.start[mount.length] == '/');
}

/* The whole path goes first, because other applications on the host share the routes. */
static size_t select_route(struct matcher *matcher, struct span path, struct span mount, size_t end)
{
    size_t index = find_route(matcher, path, end);
    const struct pattern *pattern =
        index < end ? &matcher->routing->routes[index].route.pattern : NULL;
    bool is_specific = pattern && (pattern->length > 0 || pattern->kind == MATCH_EXACT);

    if (mount.length == 0 || is_specific || !is_under(path, mount))
        return index;
    return find_route(matcher, span_tail(path, mount.length), end);
}

static size_t space_left(const struct matcher *matcher)
{
    return (size_t)(matcher->match->keys + sizeof matcher->match->keys - matcher->next_key);
}

static bool applies_limits(const struct matcher *matcher, const struct route *route)
{
    return route->limit_count > 0 && !matcher->acl.is_allowed &&
           !networks_contain(&route->exempt, &matcher->parsed.client.address);
}

/* Only one reading of a request is served, so a key that several of them charge pays once. */
static bool merge_request(ratemap_request *requests, size_t count, const ratemap_request *request)
{
    for (ratemap_request *other = requests; other < requests + count; other++) {
        if (other->policy != request->policy || other->key_len != request->key_len ||
            memcmp(other->key, request->key, request->key_len) != 0)
            continue;
        other->cost = other->cost > request->cost ? other->cost : request->cost;
        return true;
    }
    return false;
}

static NEVER_INLINE void record_fallback(struct matcher *matcher, ratemap_route *route)
{
    struct parsed_request *parsed = &matcher->parsed;
    const struct key_part *part = parsed->missing_part;

    *matcher->fallback = (struct key_fallback){
        route, *part, part->kind == PART_IP ? parsed->client.fallback_cause : NULL};
    notes_of(matcher->match)->fallback_route = route;
    parsed->missing_part = NULL;
}

static int add_requests(struct matcher *matcher, const struct route_view *view)
{
    const ratemap_http_request *http = matcher->parsed.request;
    const struct route *route = &view->route;
    ratemap_match *match = matcher->match;
    size_t earlier_count = match->count;

    for (size_t i = 0; i < route->limit_count; i++) {
        if (unlikely(space_left(matcher) < RATEMAP_KEY_MAX))
            return RATEMAP_ERR_KEY;

        int length = key_build(&matcher->parsed, &route->limits[i], matcher->next_key);
        if (length < 0)
            return length;
        ratemap_request request = {
            .policy = view->policies[i],
            .key = matcher->next_key,
            .key_len = (size_t)length,
            .cost = (double)route->cost_milli / 1000,
            .flags = request_flags(http),
            .now_ns = http->now_ns,
        };
        if (merge_request(match->requests, earlier_count, &request))
            continue;
        if (unlikely(match->count == RATEMAP_ROUTE_POLICIES_MAX))
            return RATEMAP_ERR_KEY;
        match->requests[match->count++] = request;
        matcher->next_key += length;
    }
    if (unlikely(matcher->parsed.missing_part))
        record_fallback(matcher, view->handle);
    return RATEMAP_OK;
}

static int match_plain_path(struct matcher *matcher)
{
    size_t index = find_route(matcher, matcher->parsed.path, matcher->routing->count);

    if (index == matcher->routing->count)
        return RATEMAP_OK;

    const struct route_view *view = &matcher->routing->routes[index];
    matcher->match->route = view->handle;
    return applies_limits(matcher, &view->route) ? add_requests(matcher, view) : RATEMAP_OK;
}

/* The indexes of the routes that the readings select, where the number of routes means none. */
struct selection {
    size_t first, first_limited, last;
};

/* Charges the route of every reading, so that no reading escapes a limit or gains an exemption.
 *
 * Honest clients use aliases. An alias therefore adds only a route that comes before the path's own
 * route: "/index.php/login" adds a strict "/login", but "/remote.php/dav" adds no catch-all. */
static FLATTEN int add_readings(struct matcher *matcher, struct span target, struct span mount,
                                struct selection *selected)
{
    const struct routing *routing = matcher->routing;
    struct queries queries = queries_of(span_from(matcher->parsed.request->target));
    struct readings readings;
    char key_path[RATEMAP_KEY_MAX];

    if (!readings_find(target, matcher->next_key, space_left(matcher), &readings))
        return RATEMAP_ERR_KEY;
    matcher->next_key += readings.bytes_used;
    for (size_t i = 0; i < readings.count; i++) {
        size_t end = i < readings.first_alias ? routing->count : selected->last;
        size_t index = select_route(matcher, readings.paths[i], mount, end);

        selected->first = min_u64(selected->first, index);
        selected->last = max_u64(selected->last, index);
        if (index == end || !applies_limits(matcher, &routing->routes[index].route))
            continue;

        selected->first_limited = min_u64(selected->first_limited, index);
        matcher->parsed.path = reading_for_key(readings.paths[i], key_path);
        for (size_t k = 0; k < queries.count; k++) {
            matcher->parsed.query = queries.list[k];
            int status = add_requests(matcher, &routing->routes[index]);
            if (status < 0)
                return status;
        }
    }
    return RATEMAP_OK;
}

static NEVER_INLINE int match_any_path(struct matcher *matcher)
{
    const ratemap_http_request *request = matcher->parsed.request;
    const struct routing *routing = matcher->routing;
    struct selection selected = {routing->count, routing->count, 0};
    ratemap_match *match = matcher->match;
    bool has_mounts = HAS_FIELD(request, other_mount);

    int status = add_readings(matcher, span_from(request->target),
                              has_mounts ? span_from(request->mount) : span_of(""), &selected);
    if (status == RATEMAP_OK && has_mounts && request->other_target.length > 0)
        status = add_readings(matcher, span_from(request->other_target),
                              span_from(request->other_mount), &selected);

    size_t index = match->count > 0 ? selected.first_limited : selected.first;
    if (index < routing->count)
        match->route = routing->routes[index].handle;
    notes_of(match)->is_ambiguous = selected.first != selected.last;
    return status;
}

static bool has_mount_or_other_target(const ratemap_http_request *request)
{
    return HAS_FIELD(request, other_mount) &&
           (request->mount.length | request->other_target.length);
}

static int match_routes(struct matcher *matcher)
{
    struct parsed_request *parsed = &matcher->parsed;

    if (likely(!has_mount_or_other_target(parsed->request) &&
               target_is_plain(span_from(parsed->request->target), &parsed->path, &parsed->query)))
        return match_plain_path(matcher);
    return matcher->routing->count > 0 ? match_any_path(matcher) : RATEMAP_OK;
}

static int match_ban(struct matcher *matcher, ratemap *map)
{
    ratemap_match *match = matcher->match;
    int length = client_key(&matcher->parsed.client, matcher->parsed.ipv6_prefix, match->keys);

    ban_request_init(&match->requests[match->count++], map, match->keys, length);
    notes_of(match)->client = matcher->parsed.client.address;
    notes_of(match)->ban_ns = matcher->acl.ban_ns;
    notes_of(match)->banned_at_ns = matcher->acl.now;
    return RATEMAP_OK;
}

/* Returns RATEMAP_PENDING if the region view has become stale. */
static int match_in(struct matcher *matcher, ratemap *map, const struct region_view *region_view)
{
    struct parsed_request *parsed = &matcher->parsed;
    bool has_records = region_view->records.current.header;

    matcher->routing = &region_view->routing;
    matcher->knows_client = has_records;
    matcher->acl = (struct acl_result){0};
    parsed->ipv6_prefix = region_view->revision.catalog->ipv6_prefix;

    if (has_records) {
        client_find(parsed->request, &matcher->routing->proxies, &parsed->client);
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
                         struct key_fallback *fallback)
{
    struct matcher matcher; /* each field is set before its use */
    ratemap_error error;
    int status;

    fallback->route = NULL;
    if (match)
        memset(match, 0, offsetof(ratemap_match, requests));
    if (unlikely(!map || !match || !request_is_valid(request)))
        return RATEMAP_ERR_ARGUMENT;

    notes_of(match)->map = map;
    matcher.parsed.request = request;
    matcher.parsed.missing_part = NULL;
    matcher.match = match;
    matcher.next_key = match->keys;
    matcher.fallback = fallback;

    do {
        if (unlikely(!map_is_current(map)) && !map_refresh(map, &error))
            return error.code;
        urcu_bp_read_lock();
        status = match_in(&matcher, map, atomic_load(&map->region_view));
        urcu_bp_read_unlock();
    } while (unlikely(status == RATEMAP_PENDING));

    if (unlikely(status < 0))
        match->count = 0;
    return status;
}

int ratemap_route_match(ratemap *map, const ratemap_http_request *request, ratemap_match *match)
{
    struct key_fallback unwanted;

    return routes_match(map, request, match, &unwanted);
}
