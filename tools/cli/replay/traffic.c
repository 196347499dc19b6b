#include "replay/traffic.h"

#include <stdio.h>
#include <stdlib.h>

#include "replay/alloc.h"
#include "text.h"

const unsigned spared_percents[SHARE_COUNT] = {99, 100};

/* What the library's calls for a header need. */
struct asking {
    struct traffic *traffic;
    struct entry *entry;
};

static void list_policies(struct traffic *traffic)
{
    while (ratemap_policy_at(traffic->map, traffic->policy_count))
        traffic->policy_count++;
    traffic->policies = allocate(traffic->policy_count, sizeof *traffic->policies);

    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct tried_policy *policy = &traffic->policies[i];
        policy->handle = ratemap_policy_at(traffic->map, i);
        policy->name = ratemap_policy_name(policy->handle);
        policy->info.size = sizeof policy->info;
        ratemap_policy_describe(policy->handle, &policy->info);
    }
}

static void list_routes(struct traffic *traffic)
{
    while (!traffic->is_by_address && ratemap_route_at(traffic->map, traffic->route_count))
        traffic->route_count++;
    traffic->routes = allocate(traffic->route_count + 1, sizeof *traffic->routes);

    for (size_t i = 0; i < traffic->route_count; i++) {
        traffic->routes[i].handle = ratemap_route_at(traffic->map, i);
        traffic->routes[i].name = ratemap_route_name(traffic->routes[i].handle);
    }
}

/* A log does not say when a permit would have been released, so those policies are left out. */
static void learn_terms(struct traffic *traffic, struct tried_route *route,
                        const ratemap_request *requests, size_t count)
{
    route->terms = allocate(count, sizeof *route->terms);
    for (size_t place = 0; place < count; place++) {
        uint16_t index = 0;
        while (traffic->policies[index].handle != requests[place].policy)
            index++;

        if (policy_is(&traffic->policies[index], "concurrency"))
            traffic->policies[index].was_left_out = true;
        else
            route->terms[route->term_count++] =
                (struct term){.policy = index,
                              .place = (uint16_t)place,
                              .cost = traffic->is_by_address ? 1 : requests[place].cost};
    }
}

bool traffic_start(struct traffic *traffic, ratemap *map, const struct policy_list *fixed)
{
    *traffic = (struct traffic){.map = map, .is_by_address = fixed != NULL};
    list_policies(traffic);
    list_routes(traffic);

    if (!fixed)
        return traffic->route_count > 0 ||
               complain("the policy file has no [route] section; add one, or use --policy P to "
                        "limit each client address with policy P");
    learn_terms(traffic, traffic->routes, fixed->requests, fixed->count);
    return traffic->routes->term_count > 0 ||
           complain("cannot simulate a concurrency policy, because a log does not record how "
                    "requests overlapped; choose another --policy");
}

static void count_asking(struct traffic *traffic, const char *name, bool is_found)
{
    struct wanted_header *header = traffic->wanted, *end = header + traffic->wanted_count;

    while (header < end && strncmp(header->name, name, sizeof header->name - 1) != 0)
        header++;
    if (header == traffic->wanted + WANTED_HEADERS_MAX)
        return;
    if (header == end) {
        snprintf(header->name, sizeof header->name, "%s", name);
        traffic->wanted_count++;
    }
    header->asked++;
    header->found += is_found;
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    struct asking *asking = context;
    bool is_first = *cursor == 0;
    bool is_found = entry_next_header(asking->entry, name, cursor, value);

    if (is_first)
        count_asking(asking->traffic, name, is_found);
    return is_found;
}

static void add_request(struct traffic *traffic, int64_t time_ns, size_t route, uint16_t charges)
{
    traffic->requests = with_room(traffic->requests, &traffic->request_capacity,
                                  traffic->request_count + 1, sizeof *traffic->requests);
    traffic->charges = with_room(traffic->charges, &traffic->charge_capacity,
                                 traffic->charge_count + charges, sizeof *traffic->charges);
    traffic->requests[traffic->request_count++] =
        (struct request){time_ns, (uint32_t)traffic->charge_count, (uint16_t)route, charges};
}

static void end_last_charge(struct traffic *traffic)
{
    if (traffic->charge_count > 0)
        traffic->charges[traffic->charge_count - 1] =
            clients_end_lookup(&traffic->clients, &traffic->last_charge);
}

static void add_charge(struct traffic *traffic, uint16_t policy, ratemap_text key)
{
    end_last_charge(traffic);
    clients_start_lookup(&traffic->clients, &traffic->last_charge, policy, key);
    traffic->charge_count++;
}

static int add_by_address(struct traffic *traffic, const ratemap_http_request *http)
{
    const struct tried_route *route = traffic->routes;
    char key[RATEMAP_KEY_MAX];
    int length = ratemap_http_key(traffic->map, http, (ratemap_text){0}, key);

    if (length < 0)
        return length;
    add_request(traffic, http->now_ns, 0, route->term_count);
    for (size_t i = 0; i < route->term_count; i++)
        add_charge(traffic, route->terms[i].policy, (ratemap_text){key, (size_t)length});
    return RATEMAP_OK;
}

static int add_by_route(struct traffic *traffic, const ratemap_http_request *http)
{
    ratemap_match match;
    int status = ratemap_route_match(traffic->map, http, &match);

    if (status < 0)
        return status;

    struct tried_route *route = traffic->routes;
    while (route->handle != match.route)
        route++;
    if (match.count > 0 && !route->terms)
        learn_terms(traffic, route, match.requests, match.count);

    uint16_t charges = match.count > 0 ? route->term_count : 0;
    add_request(traffic, http->now_ns, (size_t)(route - traffic->routes), charges);
    for (size_t i = 0; i < charges; i++) {
        const ratemap_request *request = &match.requests[route->terms[i].place];
        add_charge(traffic, route->terms[i].policy, (ratemap_text){request->key, request->key_len});
    }
    return RATEMAP_OK;
}

const char *traffic_add(struct traffic *traffic, struct entry *entry)
{
    struct asking asking = {traffic, entry};
    ratemap_http_request http = {
        .size = sizeof http,
        .method = entry->method,
        .target = entry->target,
        .peer_text = entry->peer,
        .next_header = next_header,
        .context = &asking,
        .flags = RATEMAP_AT,
        .now_ns = entry->time_ns,
    };

    if (traffic->charge_count > UINT32_MAX - RATEMAP_REQUESTS_MAX)
        return "replay supports at most 4 billion checks; split the log";

    int status = (traffic->is_by_address ? add_by_address : add_by_route)(traffic, &http);
    if (status == RATEMAP_ERR_KEY)
        return "the key is too long, or appears twice with different values; a server would "
               "respond with 400";
    return status < 0 ? ratemap_strerror(status) : NULL;
}

/* Only what overlaps in time is moved, and in a log that is little. */
static void merge(struct request *left, struct request *right, const struct request *end,
                  struct request *spare)
{
    struct request *to = right;

    while (to > left && to[-1].time_ns > right->time_ns)
        to--;

    const struct request *spare_end = mempcpy(spare, to, (size_t)(right - to) * sizeof *to);
    while (spare < spare_end)
        *to++ = right < end && right->time_ns < spare->time_ns ? *right++ : *spare++;
}

static void sort_requests(struct traffic *traffic)
{
    size_t count = traffic->request_count;
    struct request *all = traffic->requests, *spare = allocate(count, sizeof *spare);

    for (size_t run = 1; run < count; run *= 2) {
        for (size_t middle = run; middle < count; middle += 2 * run) {
            if (all[middle].time_ns < all[middle - 1].time_ns)
                merge(all + middle - run, all + middle,
                      all + (middle + run < count ? middle + run : count), spare);
        }
    }
    free(spare);
}

void traffic_finish(struct traffic *traffic)
{
    end_last_charge(traffic);
    sort_requests(traffic);

    struct client *clients = traffic->clients.all;
    for (size_t i = 0; i < traffic->charge_count; i++)
        clients[traffic->charges[i]].charges++;
    for (size_t i = 0; i < traffic->clients.count; i++)
        traffic->policies[clients[i].policy].clients++;
}

void traffic_free(struct traffic *traffic)
{
    for (size_t i = 0; i < traffic->policy_count; i++)
        free(traffic->policies[i].needs);
    for (size_t i = 0; traffic->routes && i <= traffic->route_count; i++)
        free(traffic->routes[i].terms);
    free(traffic->policies);
    free(traffic->routes);
    free(traffic->requests);
    free(traffic->charges);
    clients_free(&traffic->clients);
}
