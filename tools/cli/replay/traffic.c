#include "replay/traffic.h"

#include <stdio.h>
#include <stdlib.h>

#include "output.h"
#include "replay/alloc.h"
#include "replay/check_set.h"
#include "replay/text.h"
#include "replay/traffic_outcomes.h"

const unsigned unaffected_percents[PERCENTILE_COUNT] = {99, 100};

/* The context of the next_header callback. */
struct header_lookup {
    struct traffic *traffic;
    struct log_entry *entry;
    bool is_for_client; /* the library asks only for the header that names the client */
    bool was_asked;
};

static void list_policies(struct traffic *traffic)
{
    while (ratemap_policy_at(traffic->map, traffic->policy_count))
        traffic->policy_count++;
    traffic->policies = xcalloc(traffic->policy_count + 1, sizeof *traffic->policies);

    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct replay_policy *policy = &traffic->policies[i];
        policy->handle = ratemap_policy_at(traffic->map, i);
        policy->name = ratemap_policy_name(policy->handle);
        policy->info.size = sizeof policy->info;
        ratemap_policy_describe(policy->handle, &policy->info);
        traffic->needs_response |= policy->info.is_in_flight;
        traffic->has_client_bans |=
            policy->info.ban_scope && strcmp(policy->info.ban_scope, "client") == 0;
    }
    if (traffic->has_client_bans)
        traffic->policies[traffic->policy_count++] =
            (struct replay_policy){.name = RATEMAP_CLIENT_BAN, .is_client_ban = true};
}

static void list_routes(struct traffic *traffic)
{
    while (!traffic->is_by_address && ratemap_route_at(traffic->map, traffic->route_count))
        traffic->route_count++;
    traffic->routes = xcalloc(traffic->route_count + 1, sizeof *traffic->routes);

    for (size_t i = 0; i < traffic->route_count; i++) {
        struct replay_route *route = &traffic->routes[i];

        route->handle = ratemap_route_at(traffic->map, i);
        route->name = ratemap_route_name(route->handle);
        route->info.size = sizeof route->info;
        if (ratemap_route_describe(route->handle, &route->info) == RATEMAP_OK)
            coverage_add_route(&traffic->coverage, i, route->info.summary);
        traffic->needs_response |= (route->info.needs & ROUTE_NEEDS_RESPONSE) != 0;
    }
    for (size_t i = 0; i <= traffic->route_count; i++)
        traffic->routes[i].first_set = NO_CHECK_SET;
}

bool traffic_start(struct traffic *traffic, ratemap *map, const struct policy_list *fixed)
{
    *traffic = (struct traffic){.map = map, .is_by_address = fixed != NULL};
    list_policies(traffic);
    list_routes(traffic);

    if (!fixed)
        return traffic->route_count > 0 ||
               print_error("the policy file has no [route] section; add one, or use --policy P to "
                           "limit each client address with policy P");
    if (traffic->has_client_bans && fixed->count > RATEMAP_ROUTE_POLICIES_MAX)
        return print_error("with ban_scope = client, --policy takes at most %d policies",
                           RATEMAP_ROUTE_POLICIES_MAX);

    check_set_add_fixed(traffic, fixed);
    return true;
}

bool traffic_can_simulate(const struct traffic *traffic)
{
    if (!traffic->is_by_address || traffic->sets[0].limit_count > 0)
        return true;
    for (size_t i = 0; i < traffic->request_count; i++) {
        if (traffic->sets[traffic->requests[i].check_set].has_response_time)
            return true;
    }
    return print_error("cannot simulate a concurrency limit, because the log has no response "
                       "times; log $request_time or %%D, and give --log-format");
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    struct header_lookup *lookup = context;
    bool is_first = *cursor == 0;
    const struct logged_header *header = log_entry_next_header(lookup->entry, name, cursor);

    if (is_first && lookup->is_for_client)
        coverage_set_client_header(&lookup->traffic->coverage, name);
    else if (is_first)
        coverage_count_header(&lookup->traffic->coverage, lookup->entry, name, header);
    lookup->was_asked = true;
    if (header)
        *value = header->value;
    return header;
}

static void add_request(struct traffic *traffic, int64_t time_ns, const struct check_set *set)
{
    uint16_t charges = set->check_count;

    traffic->requests = array_reserve(traffic->requests, &traffic->request_capacity,
                                      traffic->request_count + 1, sizeof *traffic->requests);
    traffic->charges = array_reserve(traffic->charges, &traffic->charge_capacity,
                                     traffic->charge_count + charges, sizeof *traffic->charges);
    traffic->requests[traffic->request_count++] = (struct request){
        time_ns, (uint32_t)traffic->charge_count, (uint16_t)(set - traffic->sets), charges};
}

static void finish_pending_lookup(struct traffic *traffic)
{
    if (traffic->charge_count > 0)
        traffic->charges[traffic->charge_count - 1] =
            client_table_finish_lookup(&traffic->clients, &traffic->pending_lookup);
}

static void add_charge(struct traffic *traffic, uint16_t policy, ratemap_text key)
{
    finish_pending_lookup(traffic);
    client_table_start_lookup(&traffic->clients, &traffic->pending_lookup, policy, key);
    traffic->charge_count++;
}

/* A trusted proxy that names no client stands for many, so it gets a key that cannot be banned. The
 * library asks for a header only if it trusts the peer. */
static void add_address(struct traffic *traffic, const ratemap_http_request *http)
{
    struct header_lookup *lookup = http->context;
    char key[RATEMAP_KEY_MAX], peer[RATEMAP_ADDRESS_KEY_SIZE];

    lookup->was_asked = false;

    int length = ratemap_http_key(traffic->map, http, (ratemap_text){0}, key);
    bool is_unknown =
        length <= 0 || (lookup->was_asked &&
                        ratemap_address_text_key(traffic->map, http->peer_text, peer) == length &&
                        memcmp(key, peer, (size_t)length) == 0);
    add_charge(traffic, (uint16_t)(traffic->policy_count - 1),
               is_unknown ? TEXT_OF("unknown") : (ratemap_text){key, (size_t)length});
}

static bool has_response_time(const struct traffic *traffic, const struct logged_response *response)
{
    return traffic->needs_response && response->duration_ns != NO_DURATION;
}

static int add_by_address(struct traffic *traffic, const ratemap_http_request *http,
                          const struct logged_response *response)
{
    const struct check_set *set = &traffic->sets[has_response_time(traffic, response)];
    char key[RATEMAP_KEY_MAX];
    int length = ratemap_http_key(traffic->map, http, (ratemap_text){0}, key);

    if (length < 0)
        return length;
    add_request(traffic, http->now_ns, set);
    for (size_t i = 0; i < set->limit_count; i++)
        add_charge(traffic, set->checks[i].policy, (ratemap_text){key, (size_t)length});
    return RATEMAP_OK;
}

static int add_by_route(struct traffic *traffic, const ratemap_http_request *http,
                        const struct logged_response *response)
{
    ratemap_match match;
    int status = ratemap_route_match(traffic->map, http, &match);

    if (status < 0)
        return status;

    const struct check_set *set =
        check_set_find(traffic, &match, has_response_time(traffic, response));
    if (!set)
        return RATEMAP_ERR_MEMORY;

    add_request(traffic, http->now_ns, set);
    for (size_t i = 0; i < set->limit_count; i++) {
        const ratemap_request *request = &match.requests[set->checks[i].match_index];
        add_charge(traffic, set->checks[i].policy, (ratemap_text){request->key, request->key_len});
    }
    return RATEMAP_OK;
}

const char *traffic_add(struct traffic *traffic, struct log_entry *entry,
                        const struct logged_response *response)
{
    struct header_lookup lookup = {.traffic = traffic, .entry = entry};
    ratemap_http_request http = {
        .size = sizeof http,
        .method = entry->method,
        .target = entry->target,
        .peer_text = entry->peer,
        .next_header = next_header,
        .context = &lookup,
        .flags = RATEMAP_AT | RATEMAP_SEES_RESPONSE,
        .now_ns = traffic->needs_response ? response->start_ns : entry->time_ns,
    };
    size_t known_headers = traffic->coverage.header_count;

    if (traffic->charge_count > UINT32_MAX - RATEMAP_REQUESTS_MAX)
        return "replay supports at most 4 billion checks; split the log";

    int status = traffic->is_by_address ? add_by_address(traffic, &http, response)
                                        : add_by_route(traffic, &http, response);
    if (status == RATEMAP_ERR_KEY)
        return "the key is too long or has two values, or the path can be read in too many ways; "
               "a server would respond with 400";
    if (status < 0)
        return ratemap_strerror(status);

    const struct check_set *set =
        &traffic->sets[traffic->requests[traffic->request_count - 1].check_set];
    if (traffic->needs_response)
        traffic_add_outcomes(traffic, set, response);

    /* This tells the coverage which header is the client_ip_header. */
    lookup.is_for_client = true;
    if (traffic->coverage.header_count > known_headers)
        ratemap_http_key(traffic->map, &http, (ratemap_text){0}, (char[RATEMAP_KEY_MAX]){0});
    if (traffic->has_client_bans)
        add_address(traffic, &http);

    for (size_t i = 0; i < set->route_count; i++) {
        traffic->routes[set->routes[i]].matched++;
        coverage_count_match(&traffic->coverage, entry, set->routes[i]);
    }
    coverage_count_request(&traffic->coverage, entry);
    return NULL;
}

/* Merges two sorted runs. Only their overlap is moved, which is small in a nearly sorted log. */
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
    struct request *all = traffic->requests, *spare = xcalloc(count, sizeof *spare);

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
    finish_pending_lookup(traffic);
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
        free(traffic->policies[i].required_limits);
    for (size_t i = 0; i < traffic->set_count; i++) {
        free(traffic->sets[i].checks);
        free(traffic->sets[i].matched);
    }
    free(traffic->sets);
    free(traffic->policies);
    free(traffic->routes);
    free(traffic->requests);
    free(traffic->charges);
    free(traffic->outcomes);
    free(traffic->required_sizes);
    client_table_free(&traffic->clients);
    coverage_free(&traffic->coverage);
}
