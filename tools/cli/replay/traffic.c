#include "replay/traffic.h"

#include <stdio.h>
#include <stdlib.h>

#include "output.h"
#include "replay/alloc.h"
#include "replay/text.h"
#include "trusted_proxy.h"

const unsigned unaffected_percents[PERCENTILE_COUNT] = {99, 100};

/* The context of the next_header callback. */
struct header_lookup {
    struct traffic *traffic;
    struct log_entry *entry;
    bool is_counted; /* in the coverage */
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
        traffic->routes[i].handle = ratemap_route_at(traffic->map, i);
        traffic->routes[i].name = ratemap_route_name(traffic->routes[i].handle);
        coverage_add_route(&traffic->coverage, i, traffic->routes[i].handle);
    }
    for (size_t i = 0; i <= traffic->route_count; i++)
        traffic->routes[i].first_set = NO_CHECK_SET;
}

/* Concurrency policies are skipped, because a log does not record when a permit was released. */
static struct check_set *add_check_set(struct traffic *traffic, struct replay_route *route,
                                       const ratemap_request *requests, size_t count)
{
    traffic->sets = array_reserve(traffic->sets, &traffic->set_capacity, traffic->set_count + 1,
                                  sizeof *traffic->sets);

    struct check_set *set = &traffic->sets[traffic->set_count];
    *set = (struct check_set){
        .checks = xcalloc(count + 1, sizeof *set->checks),
        .route = (uint16_t)(route - traffic->routes),
        .next = route->first_set,
        .matched = memcpy(xcalloc(count, sizeof *requests), requests, count * sizeof *requests),
        .matched_count = count,
    };
    route->first_set = (uint16_t)traffic->set_count++;

    for (size_t match_index = 0; match_index < count; match_index++) {
        uint16_t index = 0;
        while (traffic->policies[index].handle != requests[match_index].policy)
            index++;

        if (policy_is(&traffic->policies[index], "concurrency"))
            traffic->policies[index].was_skipped = true;
        else
            set->checks[set->check_count++] = (struct route_check){
                .policy = index,
                .match_index = (uint16_t)match_index,
                .cost = traffic->is_by_address ? 1 : requests[match_index].cost};
    }
    set->limit_count = set->check_count;
    if (traffic->has_client_bans)
        set->checks[set->check_count++].policy = (uint16_t)(traffic->policy_count - 1);
    return set;
}

static bool is_set_of(const struct check_set *set, const ratemap_match *match)
{
    if (set->matched_count != match->count)
        return false;
    for (size_t i = 0; i < match->count; i++) {
        if (set->matched[i].policy != match->requests[i].policy ||
            set->matched[i].cost != match->requests[i].cost)
            return false;
    }
    return true;
}

/* Returns NULL if there are too many sets. */
static const struct check_set *find_check_set(struct traffic *traffic, const ratemap_match *match)
{
    struct replay_route *route = traffic->routes;

    while (route->handle != match->route)
        route++;
    for (uint16_t i = route->first_set; i != NO_CHECK_SET; i = traffic->sets[i].next) {
        if (is_set_of(&traffic->sets[i], match))
            return &traffic->sets[i];
    }
    return traffic->set_count < NO_CHECK_SET
               ? add_check_set(traffic, route, match->requests, match->count)
               : NULL;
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

    const struct check_set *set =
        add_check_set(traffic, traffic->routes, fixed->requests, fixed->count);
    return set->limit_count > 0 ||
           print_error("cannot simulate a concurrency policy, because a log does not record how "
                       "requests overlapped; choose another --policy");
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    struct header_lookup *lookup = context;
    bool is_first = *cursor == 0;
    const struct logged_header *header = log_entry_next_header(lookup->entry, name, cursor);

    if (is_first && lookup->is_counted)
        coverage_count_header(&lookup->traffic->coverage, name, header);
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

/* A trusted proxy that names no client stands for many, so it gets a key that cannot be banned. */
static void add_address(struct traffic *traffic, ratemap_http_request http)
{
    char key[RATEMAP_KEY_MAX], peer[RATEMAP_KEY_MAX];

    int length = ratemap_http_key(traffic->map, &http, (ratemap_text){0}, key);
    bool is_unknown =
        length <= 0 || (ratemap_address_text_key(traffic->map, http.peer_text, peer) == length &&
                        memcmp(key, peer, (size_t)length) == 0 &&
                        untrusted_peer_key(traffic->map, http, peer) == 0);
    add_charge(traffic, (uint16_t)(traffic->policy_count - 1),
               is_unknown ? TEXT_OF("unknown") : (ratemap_text){key, (size_t)length});
}

static int add_by_address(struct traffic *traffic, const ratemap_http_request *http)
{
    const struct check_set *set = traffic->sets;
    char key[RATEMAP_KEY_MAX];
    int length = ratemap_http_key(traffic->map, http, (ratemap_text){0}, key);

    if (length < 0)
        return length;
    add_request(traffic, http->now_ns, set);
    for (size_t i = 0; i < set->limit_count; i++)
        add_charge(traffic, set->checks[i].policy, (ratemap_text){key, (size_t)length});
    return RATEMAP_OK;
}

static int add_by_route(struct traffic *traffic, const ratemap_http_request *http)
{
    ratemap_match match;
    int status = ratemap_route_match(traffic->map, http, &match);

    if (status < 0)
        return status;

    const struct check_set *set = find_check_set(traffic, &match);
    if (!set)
        return RATEMAP_ERR_MEMORY;

    add_request(traffic, http->now_ns, set);
    for (size_t i = 0; i < set->limit_count; i++) {
        const ratemap_request *request = &match.requests[set->checks[i].match_index];
        add_charge(traffic, set->checks[i].policy, (ratemap_text){request->key, request->key_len});
    }
    return RATEMAP_OK;
}

const char *traffic_add(struct traffic *traffic, struct log_entry *entry)
{
    struct header_lookup lookup = {traffic, entry, .is_counted = true};
    ratemap_http_request http = {
        .size = sizeof http,
        .method = entry->method,
        .target = entry->target,
        .peer_text = entry->peer,
        .next_header = next_header,
        .context = &lookup,
        .flags = RATEMAP_AT,
        .now_ns = entry->time_ns,
    };

    if (traffic->charge_count > UINT32_MAX - RATEMAP_REQUESTS_MAX)
        return "replay supports at most 4 billion checks; split the log";

    int status = (traffic->is_by_address ? add_by_address : add_by_route)(traffic, &http);
    if (status == RATEMAP_ERR_KEY)
        return "the key is too long or has two values, or the path can be read in too many ways; "
               "a server would respond with 400";
    if (status < 0)
        return ratemap_strerror(status);
    lookup.is_counted = false;
    if (traffic->has_client_bans)
        add_address(traffic, http);

    const struct request *added = &traffic->requests[traffic->request_count - 1];
    coverage_count_request(&traffic->coverage, entry, traffic->sets[added->check_set].route);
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
    client_table_free(&traffic->clients);
    coverage_free(&traffic->coverage);
}
