#include "http/descriptors.h"

#include "config/descriptor.h"
#include "handle/rcu.h"
#include "handle/request_terms.h"
#include "http/key.h"

struct matcher {
    const ratemap_http_request *http;
    struct descriptor_match *match;
    char *next_key;
    struct parsed_request parsed;
};

ratemap_text descriptors_client(const ratemap_descriptor *descriptors, size_t count)
{
    for (const ratemap_descriptor *each = descriptors; each < descriptors + count; each++) {
        for (size_t i = 0; i < each->entry_count; i++) {
            if (span_equals(span_from(each->entries[i].name), span_of(CLIENT_ENTRY)))
                return each->entries[i].value;
        }
    }
    return (ratemap_text){NULL, 0};
}

static const struct route_view *find_section(const struct routing *routing, struct span domain,
                                             const ratemap_descriptor *descriptor)
{
    for (size_t i = routing->count; i < routing->total; i++) {
        if (descriptor_pattern_matches(routing->routes[i].route.descriptor, domain, descriptor))
            return &routing->routes[i];
    }
    return NULL;
}

static int add_request(struct matcher *matcher, const struct route_view *view, size_t index,
                       double cost)
{
    struct descriptor_match *match = matcher->match;
    bool has_room = match->count < RATEMAP_REQUESTS_MAX &&
                    match->keys + sizeof match->keys - matcher->next_key >= RATEMAP_KEY_MAX;
    int length = has_room
                     ? key_build(&matcher->parsed, &view->route.limits[index], matcher->next_key)
                     : RATEMAP_ERR_KEY;

    if (length < 0) {
        match->report.invalid = has_room ? "a key is too long"
                                         : "the descriptors have too many limits or too long keys";
        return RATEMAP_ERR_KEY;
    }

    ratemap_request *request = &match->requests[match->count++];
    *request =
        (ratemap_request){view->policies[index],
                          matcher->next_key,
                          (size_t)length,
                          cost == 0 ? SMALLEST_COST_MILLI / 1000.0 : cost,
                          request_flags(matcher->http) | (cost == 0 ? RATEMAP_CHARGE_LATER : 0U),
                          .now_ns = matcher->http->now_ns};
    request_set_terms(request, view->terms);
    matcher->next_key += length;
    return RATEMAP_OK;
}

static int add_requests(struct matcher *matcher, const struct route_view *view,
                        ratemap_descriptor *descriptor)
{
    struct parsed_request *parsed = &matcher->parsed;
    ratemap_http_request own = {sizeof own, .peer_text = descriptors_client(descriptor, 1)};
    int status = RATEMAP_OK;

    client_find(own.peer_text.start ? &own : matcher->http, NULL, &parsed->client);
    parsed->entries = descriptor->entries;
    parsed->missing_part = NULL;
    descriptor->section = view->handle;
    descriptor->first = matcher->match->count;
    descriptor->count = view->route.limit_count;
    for (size_t i = 0; i < descriptor->count && status == RATEMAP_OK; i++)
        status = add_request(matcher, view, i, descriptor->cost);
    if (parsed->missing_part)
        matcher->match->report.fallback = key_fallback_of(parsed, view->handle);
    return status;
}

int descriptors_match(ratemap *map, const ratemap_http_request *http,
                      const ratemap_descriptor_set *set, struct descriptor_match *match)
{
    struct matcher matcher = {http, match, match->keys, {.request = http}};
    int status = RATEMAP_OK;
    ratemap_error error;

    match->count = 0;
    match->report.fallback.route = NULL;
    if (!map_is_current(map) && !map_refresh(map, &error))
        return error.code;

    const struct region_view *region_view = map_read_lock(map);
    matcher.parsed.ipv6_prefix = region_view->revision.catalog->ipv6_prefix;
    for (size_t i = 0; i < set->count && status == RATEMAP_OK; i++) {
        const struct route_view *view =
            find_section(&region_view->routing, span_from(set->domain), &set->descriptors[i]);

        if (view)
            status = add_requests(&matcher, view, &set->descriptors[i]);
    }
    urcu_bp_read_unlock();
    return status;
}
