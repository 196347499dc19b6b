/* Chooses each policy's limit and `keys` by replaying the sample through the plan's routes, and
 * then simulates those limits to find what they deny.
 */
#include <stdlib.h>

#include "array.h"
#include "output.h"
#include "replay/alloc.h"
#include "replay/required_limit.h"
#include "replay/simulation.h"
#include "suggest/plan.h"

/* One in this many clients may be affected. */
#define CLIENTS_PER_AFFECTED 1000

/* A quiet log must not give limits that an ordinary visit would reach. */
#define PAGE_LIMIT_MIN  60
#define MIXED_LIMIT_MIN 200
#define ASSET_LIMIT_MIN 600
#define LOGIN_LIMIT_MIN 10

/* A client that needs more than this is taken to be guessing. */
#define LOGIN_LIMIT_MAX 20

/* A key is live for at most 15 minutes, so this leaves room for a far busier hour. */
#define KEYS_PER_HOURLY_CLIENT 4
#define KEYS_MIN               1000
#define NS_PER_HOUR            (3600 * NS_PER_SECOND)

/* Rounds up to a number that a person would choose, and to at least `least`. */
static uint64_t round_up(uint64_t amount, uint64_t least)
{
    static const uint64_t steps[] = {10, 12, 15, 20, 25, 30, 40, 50, 60, 80};

    for (uint64_t scale = 1;; scale *= 10) {
        for (size_t i = 0; i < COUNT_OF(steps); i++) {
            if (steps[i] * scale >= amount && steps[i] * scale >= least)
                return steps[i] * scale;
        }
    }
}

/* A client may use several policies. Returns each one's index among all the distinct keys. */
static uint32_t *number_clients(struct plan *plan, const struct traffic *traffic)
{
    struct client_table keys = {0};
    uint32_t *numbers = xcalloc(traffic->clients.count, sizeof *numbers);

    for (size_t i = 0; i < traffic->clients.count; i++) {
        numbers[i] = client_table_add(&keys, 0, string_at(&traffic->clients, i));

        uint32_t requests = keys.all[numbers[i]].charges += traffic->clients.all[i].charges;
        if (requests > plan->busiest_client_requests)
            plan->busiest_client_requests = requests;
    }
    plan->clients = keys.count;
    client_table_free(&keys);
    return numbers;
}

static void choose_keys(struct plan *plan, const struct traffic *traffic)
{
    int64_t *seen_until = xcalloc(traffic->clients.count, sizeof *seen_until), hour = -1;
    uint64_t counts[PLAN_ROUTES_MAX] = {0};

    for (size_t i = 0; i < traffic->request_count; i++) {
        const struct request *request = &traffic->requests[i];

        if (request->time_ns / NS_PER_HOUR != hour)
            memset(counts, 0, sizeof counts);
        hour = request->time_ns / NS_PER_HOUR;
        for (size_t j = 0; j < request->charge_count; j++) {
            uint32_t client = traffic->charges[request->first_charge + j];
            uint16_t policy = traffic->clients.all[client].policy;

            counts[policy] += seen_until[client] <= hour;
            seen_until[client] = hour + 1;
            if (counts[policy] > plan->policies[policy].clients_in_an_hour)
                plan->policies[policy].clients_in_an_hour = counts[policy];
        }
    }
    for (size_t i = 0; i < plan->policy_count; i++)
        plan->policies[i].keys =
            round_up(KEYS_PER_HOURLY_CLIENT * plan->policies[i].clients_in_an_hour, KEYS_MIN);
    free(seen_until);
}

static void choose_login_limit(struct planned_policy *planned, const struct replay_policy *policy,
                               uint64_t required)
{
    planned->stays_strict = required > LOGIN_LIMIT_MAX;
    for (uint64_t i = policy->clients; required > LOGIN_LIMIT_MAX;)
        required = i > 0 ? policy->required_limits[--i] : 0;
    planned->limit = round_up(required, LOGIN_LIMIT_MIN);
}

/* The policies divide the affected clients between them, so that the whole file keeps the share. */
static void choose_limits(struct plan *plan, const struct traffic *traffic)
{
    uint64_t may_affect = plan->clients / CLIENTS_PER_AFFECTED, page_limit = 0;
    struct planned_policy *assets = NULL;

    for (size_t i = 0; i < plan->policy_count; i++) {
        struct planned_policy *planned = &plan->policies[i];
        const struct replay_policy *policy = &traffic->policies[i];
        uint64_t unaffected =
            policy->clients - may_affect * policy->clients / traffic->clients.count;
        uint64_t required = unaffected > 0 ? policy->required_limits[unaffected - 1] : 0;

        if (planned->role == FOR_LOGIN)
            choose_login_limit(planned, policy, required);
        else if (planned->role == FOR_ASSETS)
            planned->limit = round_up(required, ASSET_LIMIT_MIN);
        else
            planned->limit =
                round_up(required, planned->has_many_files ? MIXED_LIMIT_MIN : PAGE_LIMIT_MIN);
        assets = planned->role == FOR_ASSETS ? planned : assets;
        page_limit = planned->role == FOR_THE_REST ? planned->limit : page_limit;
    }

    /* Each page loads several static files. */
    if (assets)
        assets->limit = round_up(2 * page_limit, assets->limit);
}

static bool measure(struct plan *plan, struct traffic *traffic, const uint32_t *numbers)
{
    struct simulation simulation;

    for (size_t i = 0; i < plan->policy_count; i++) {
        ratemap_policy_info *info = &traffic->policies[i].info;

        info->count = (double)plan->policies[i].limit;
        info->burst = info->burst > 0 ? info->count : 0;
        info->keys = plan->policies[i].keys;
    }
    if (!simulation_run(&simulation, traffic, false))
        return false;

    for (size_t i = 0; i < plan->policy_count; i++) {
        const struct replay_policy *policy = &traffic->policies[i];

        plan->policies[i].clients = policy->clients;
        plan->policies[i].impact = (struct impact){true, policy->counts.requests,
                                                   policy->counts.denied, policy->clients_affected};
    }
    plan->impact = (struct impact){true, simulation.counts.requests, simulation.counts.denied, 0};

    bool *is_affected = xcalloc(plan->clients, sizeof *is_affected);
    for (size_t i = 0; i < traffic->clients.count; i++) {
        bool is_denied = traffic->clients.all[i].denied > 0;

        plan->impact.clients_affected += is_denied && !is_affected[numbers[i]];
        is_affected[numbers[i]] |= is_denied;
    }
    free(is_affected);
    return true;
}

/* The traffic's policies are the plan's, in the same order. */
static bool replay_plan(struct plan *plan, const struct sample *sample, struct traffic *traffic)
{
    plan->skipped = sample->skipped + sample_replay(sample, traffic);
    if (traffic->request_count == 0)
        return print_error("cannot suggest limits: a server would reject every request with 400");
    traffic_finish(traffic);
    plan->first_ns = traffic->requests[0].time_ns;
    plan->last_ns = traffic->requests[traffic->request_count - 1].time_ns;

    choose_keys(plan, traffic);
    for (size_t i = 0; i < plan->policy_count; i++)
        traffic->policies[i].info.keys = plan->policies[i].keys;
    if (!required_limits_compute(traffic))
        return false;

    uint32_t *numbers = number_clients(plan, traffic);
    choose_limits(plan, traffic);

    bool ok = measure(plan, traffic, numbers);
    free(numbers);
    return ok;
}

bool plan_choose_limits(struct plan *plan, const struct sample *sample)
{
    char *text = plan_text(plan);
    ratemap *map = plan_open(text, RATEMAP_OPEN_PRIVATE);
    struct traffic traffic = {0};
    bool ok = map && traffic_start(&traffic, map, NULL) && replay_plan(plan, sample, &traffic);

    traffic_free(&traffic);
    ratemap_close(map);
    free(text);
    return ok;
}
