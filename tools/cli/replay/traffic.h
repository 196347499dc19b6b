/* The requests of the logs, each cut down to its time and to whom it charges. The later stages
 * write what they find beside the policies, routes and clients here.
 */
#pragma once

#include <string.h>

#include "policies.h"
#include "replay/client_table.h"
#include "replay/log_entry.h"

/* Of the clients: 99% and 100%. */
#define SHARE_COUNT 2
extern const unsigned spared_percents[SHARE_COUNT];

/* Either one is enough. */
struct sparing {
    uint64_t limit; /* or NO_LIMIT */
    uint64_t room;  /* a token bucket's `burst` or a leaky one's `queue`; or NO_LIMIT */
};

struct tally {
    uint64_t requests, denied, delayed;
};

struct tried_policy {
    ratemap_policy *handle;
    const char *name;
    ratemap_policy_info info;
    bool was_left_out; /* of some request, as it limits concurrency */

    struct tally tally;
    uint64_t clients, clients_hit;
    uint64_t keys;     /* that the trial has room for */
    bool is_too_small; /* the file's `keys` was not enough */
    struct sparing sparing[SHARE_COUNT];
    uint64_t *needs; /* of each client, in rising order */
};

struct term {
    uint16_t policy;
    uint16_t place; /* among the requests of a match */
    double cost;
    uint64_t cost_milli; /* as the policy rounds it; set by demand_measure */
};

struct tried_route {
    ratemap_route *handle;
    const char *name;
    struct term *terms; /* known from its first request on */
    uint16_t term_count;
    struct tally tally;
};

struct request {
    int64_t time_ns;
    uint32_t first_charge;
    uint16_t route;
    uint16_t charge_count; /* one for each of the route's terms, or none */
};

#define WANTED_HEADERS_MAX 32

struct wanted_header {
    char name[64];
    uint64_t asked, found;
};

struct traffic {
    ratemap *map;
    bool is_by_address;

    struct tried_policy *policies;
    size_t policy_count;
    struct tried_route *routes; /* and one more, for the requests that have none */
    size_t route_count;
    struct clients clients;

    struct request *requests;
    size_t request_count, request_capacity;
    uint32_t *charges; /* each is a client */
    size_t charge_count, charge_capacity;
    struct client_lookup last_charge; /* still under way */

    struct wanted_header wanted[WANTED_HEADERS_MAX];
    size_t wanted_count;
};

/* By address through `fixed`, or through the routes if that is NULL. Says why if it fails. */
bool traffic_start(struct traffic *traffic, ratemap *map, const struct policy_list *fixed);

/* Returns NULL, or why the request cannot be used. */
const char *traffic_add(struct traffic *traffic, struct entry *entry);

/* Counts clients and charges, and sorts by time. Requests of one instant keep their order. */
void traffic_finish(struct traffic *traffic);

void traffic_free(struct traffic *traffic);

static inline bool policy_is(const struct tried_policy *policy, const char *algorithm)
{
    return strcmp(policy->info.algorithm, algorithm) == 0;
}
