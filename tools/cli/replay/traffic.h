/* The requests in the logs, each reduced to its time and the clients that it charges. Later stages
 * store their results in the policies, routes and clients defined here.
 */
#pragma once

#include <string.h>

#include "policy_list.h"
#include "replay/client_table.h"
#include "replay/log_entry.h"

/* Limits are recommended for 99% and for 100% of clients. */
#define PERCENTILE_COUNT 2
extern const unsigned unaffected_percents[PERCENTILE_COUNT];

/* Two alternative settings. Either one is enough. */
struct recommendation {
    uint64_t limit;       /* or NO_LIMIT */
    uint64_t bucket_size; /* a token bucket's `burst`, a leaky bucket's `queue`, or NO_LIMIT */
};

struct counts {
    uint64_t requests, denied, delayed;
};

struct replay_policy {
    ratemap_policy *handle;
    const char *name;
    ratemap_policy_info info;
    bool was_skipped; /* a concurrency policy that some request would have used */

    struct counts counts;
    uint64_t clients, clients_affected;
    uint64_t keys;     /* the table size in the simulation */
    bool is_too_small; /* the file's `keys` was not enough */
    struct recommendation recommended[PERCENTILE_COUNT];
    uint64_t *required_limits; /* one per client, in ascending order */
};

struct route_check {
    uint16_t policy;
    uint16_t match_index; /* its index in ratemap_match.requests */
    double cost;
    uint64_t cost_milli; /* rounded like the policy; set by required_limits_compute */
};

struct replay_route {
    ratemap_route *handle;
    const char *name;
    struct route_check *checks; /* recorded when the first request matches */
    uint16_t check_count;
    struct counts counts;
};

struct request {
    int64_t time_ns;
    uint32_t first_charge;
    uint16_t route;
    uint16_t charge_count; /* the route's check_count, or 0 for an exempt request */
};

#define USED_HEADERS_MAX 32

struct header_usage {
    char name[64];
    uint64_t lookups, found;
};

struct traffic {
    ratemap *map;
    bool is_by_address;

    struct replay_policy *policies;
    size_t policy_count;
    struct replay_route *routes; /* plus a last element for requests that match no route */
    size_t route_count;
    struct client_table clients;

    struct request *requests;
    size_t request_count, request_capacity;
    uint32_t *charges; /* client indexes */
    size_t charge_count, charge_capacity;
    struct client_lookup pending_lookup; /* for the last charge */

    struct header_usage headers[USED_HEADERS_MAX];
    size_t header_count;
};

/* Limits by address with `fixed`, or uses the routes if it is NULL. Prints an error on failure. */
bool traffic_start(struct traffic *traffic, ratemap *map, const struct policy_list *fixed);

/* Returns NULL on success, or the reason why the request is skipped. */
const char *traffic_add(struct traffic *traffic, struct log_entry *entry);

/* Counts clients and charges, and sorts the requests by time. The sort is stable. */
void traffic_finish(struct traffic *traffic);

void traffic_free(struct traffic *traffic);

static inline bool policy_is(const struct replay_policy *policy, const char *algorithm)
{
    return strcmp(policy->info.algorithm, algorithm) == 0;
}
