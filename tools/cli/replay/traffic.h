/* The requests in the logs, each reduced to its time and the clients that it charges. Later stages
 * store their results in the policies, routes and clients defined here.
 */
#pragma once

#include <string.h>

#include "policy_kind.h"
#include "policy_list.h"
#include "replay/client_table.h"
#include "replay/coverage.h"
#include "replay/outcome.h"

/* Limits are recommended for 99% and for 100% of clients. */
#define PERCENTILE_COUNT 2
extern const unsigned unaffected_percents[PERCENTILE_COUNT];

/* Two alternative settings, of which either is enough: `limit`, and a token bucket's `burst` or a
 * leaky bucket's `queue`. */
enum setting_kind { SETTING_LIMIT, SETTING_SIZE, SETTING_COUNT };

/* What a replay would report for a policy with a recommended setting. */
struct impact {
    bool is_known; /* false if the algorithm does not take so large a setting */
    uint64_t requests, denied, clients_affected;
};

struct recommendation {
    uint64_t amount; /* or NO_LIMIT */
    struct impact impact;
};

struct counts {
    uint64_t requests, denied, delayed;
};

struct replay_policy {
    ratemap_policy *handle;
    const char *name;
    ratemap_policy_info info;
    bool is_client_ban; /* no policy: its clients are the addresses, which a ban may deny */

    /* An in-flight limit skips the requests that have no response time. For others that time may
     * have been rounded down to whole seconds. */
    uint64_t skipped, rounded_down;

    /* Each is true if it holds for any of the policy's checks. */
    bool needs_response, has_fractional_cost, shares_requests;

    struct counts counts;
    uint64_t clients, clients_affected, bans_started;
    bool is_too_small; /* the file's `keys` was not enough */
    struct recommendation recommended[SETTING_COUNT][PERCENTILE_COUNT];
    uint64_t *required_limits; /* one per client, in ascending order */
};

struct route_check {
    ratemap_request request; /* as the route made it; its key and time are not valid */
    uint16_t policy, route;
    uint16_t match_index; /* its index in ratemap_match.requests */
    bool needs_response;  /* for its cost */
    bool takes_permit;    /* which is held until the response */
    uint64_t cost_milli;  /* rounded like the policy; set by required_limits_compute */
};

/* The checks that some requests of a route make. A route has one set for most requests, but another
 * for exempt clients, and others for requests that are also charged under other routes. Requests
 * without a response time have sets of their own, which leave out the in-flight limits. */
struct check_set {
    struct route_check *checks;
    uint16_t check_count;
    uint16_t limit_count; /* with client bans, the address's check follows those of the limits */
    uint16_t route;
    uint16_t next; /* the route's next set, or NO_CHECK_SET */
    bool has_response_time;

    /* The routes that apply a limit, or else only `route`. An admission counts in each. */
    uint16_t routes[RATEMAP_ROUTE_POLICIES_MAX];
    uint16_t route_count;

    ratemap_request *matched; /* what the library gave; the keys and times are not valid */
    size_t matched_count;
};

#define NO_CHECK_SET UINT16_MAX

/* How many requests ahead a loop prefetches what it will look up. */
#define PREFETCH_AHEAD 8L

struct replay_route {
    ratemap_route *handle;
    const char *name;
    uint16_t first_set; /* or NO_CHECK_SET */
    ratemap_route_info info;
    uint64_t matched;         /* also those that another route or a ban has denied */
    uint64_t gaps[GAP_COUNT]; /* how many of them had each gap */
    struct counts counts;
};

struct request {
    int64_t time_ns;
    uint32_t first_charge;
    uint16_t check_set;
    uint16_t charge_count; /* the set's check_count */
};

struct traffic {
    ratemap *map;
    bool is_by_address;
    bool has_client_bans; /* the last policy then has `is_client_ban` */
    bool needs_response;  /* some route or in-flight limit does */

    struct replay_policy *policies;
    size_t policy_count;
    struct replay_route *routes; /* plus a last element for requests that match no route */
    size_t route_count;
    struct check_set *sets;
    size_t set_count, set_capacity;
    struct client_table clients;

    struct request *requests;
    size_t request_count, request_capacity;
    uint32_t *charges; /* client indexes */
    size_t charge_count, charge_capacity;
    struct client_lookup pending_lookup; /* for the last charge */
    struct outcome *outcomes;            /* by charge; valid if its check depends on the response */
    size_t outcome_capacity;
    uint64_t *required_sizes; /* by client: the smallest burst or queue, or NO_LIMIT */

    struct coverage coverage;
};

/* Limits by address with `fixed`, or uses the routes if it is NULL. Prints an error on failure. */
bool traffic_start(struct traffic *traffic, ratemap *map, const struct policy_list *fixed);

/* Returns NULL on success, or the reason why the request is skipped. `response` is read only with
 * `needs_response`, and the request then has the time at which it began. */
const char *traffic_add(struct traffic *traffic, struct log_entry *entry,
                        const struct logged_response *response);

/* Counts clients and charges, and sorts the requests by time. The sort is stable. */
void traffic_finish(struct traffic *traffic);

/* Prints an error if --policy names only in-flight limits, and the log has no response time. */
bool traffic_can_simulate(const struct traffic *traffic);

void traffic_free(struct traffic *traffic);

static inline bool policy_is(const struct replay_policy *policy, const char *algorithm)
{
    return !policy->is_client_ban && strcmp(policy->info.algorithm, algorithm) == 0;
}

/* `handle` must be one of the map's policies. */
static inline struct replay_policy *traffic_find_policy(const struct traffic *traffic,
                                                        const ratemap_policy *handle)
{
    struct replay_policy *policy = traffic->policies;

    while (policy->handle != handle)
        policy++;
    return policy;
}

static inline uint64_t *required_amount(struct traffic *traffic, uint32_t client,
                                        enum setting_kind kind)
{
    return kind == SETTING_LIMIT ? &traffic->clients.all[client].required_limit
                                 : &traffic->required_sizes[client];
}

/* Whether the simulation checks the policy's limit. */
static inline bool policy_is_simulated(const struct replay_policy *policy)
{
    return policy->clients > 0 && !policy->is_client_ban;
}

/* What a fair share gives a client depends on the others, so no limit is required by one client. */
static inline bool policy_has_recommendations(const struct replay_policy *policy)
{
    return policy_is_simulated(policy) && !is_fair_share(&policy->info);
}
