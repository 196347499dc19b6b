/* If a table fills up, the simulation restarts with a larger one. So decisions are printed only in
 * a final run, once the sizes are known.
 */
#include "replay/simulation.h"

#include "json.h"
#include "number.h"
#include "output.h"
#include "replay/decider.h"
#include "replay/progress.h"
#include "replay/text.h"

struct run {
    struct simulation *sim;
    struct traffic *traffic;
    struct decider *decider;
    bool prints_decisions;
};

static void init_timeline(struct simulation *sim, const struct traffic *traffic)
{
    static const int64_t steps_seconds[] = {1,   2,    5,    10,   30,    60,    120,   300,
                                            600, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    int64_t first_ns = traffic->requests[0].time_ns;
    int64_t last_ns = traffic->requests[traffic->request_count - 1].time_ns;

    *sim = (struct simulation){.step_count = SIZE_MAX};
    for (size_t i = 0; sim->step_count > TIMELINE_STEPS_MAX; i++) {
        sim->step_ns =
            i < COUNT_OF(steps_seconds) ? steps_seconds[i] * NS_PER_SECOND : 2 * sim->step_ns;
        sim->start_ns = first_ns - first_ns % sim->step_ns;
        sim->step_count = (size_t)((last_ns - sim->start_ns) / sim->step_ns) + 1;
    }
}

static void reset_counts(struct simulation *sim, struct traffic *traffic)
{
    init_timeline(sim, traffic);
    for (size_t i = 0; i < traffic->policy_count; i++) {
        traffic->policies[i].counts = (struct counts){0};
        traffic->policies[i].clients_affected = 0;
    }
    for (size_t i = 0; i <= traffic->route_count; i++)
        traffic->routes[i].counts = (struct counts){0};
    for (size_t i = 0; i < traffic->clients.count; i++)
        traffic->clients.all[i].requests = traffic->clients.all[i].denied = 0;
}

static void count(struct counts *counts, const ratemap_decision *decision)
{
    counts->requests++;
    counts->denied += !decision->allowed;
    counts->delayed += decision->allowed && decision->delay_ns > 0;
}

static size_t first_checked(const struct run *run, const struct request *request)
{
    return run->decider->is_address_banned ? request->charge_count - 1U : 0;
}

/* A route may apply one policy to two keys, which may be equal. Each request is counted once. */
static void count_charges(struct run *run, const struct request *request, bool is_allowed)
{
    struct traffic *traffic = run->traffic;
    const uint32_t *charges = traffic->charges + request->first_charge;
    const ratemap_request *checks = run->decider->checks;
    const ratemap_decision *each = run->decider->each;

    for (size_t i = first_checked(run, request); i < request->charge_count; i++) {
        struct client *client = &traffic->clients.all[charges[i]];
        struct replay_policy *policy = &traffic->policies[client->policy];
        bool is_denied = !each[i].allowed, is_delayed = each[i].delay_ns > 0;
        bool is_new_client = true, is_new_policy = true, was_denied = false, was_delayed = false;

        for (size_t j = first_checked(run, request); j < i; j++) {
            if (checks[j].policy != checks[i].policy)
                continue;
            is_new_policy = false;
            is_new_client &= charges[j] != charges[i];
            was_denied |= !each[j].allowed;
            was_delayed |= each[j].delay_ns > 0;
        }
        policy->counts.requests += is_new_policy;
        policy->counts.denied += is_denied && !was_denied;
        policy->counts.delayed += is_allowed && is_delayed && !was_delayed;
        client->requests += is_new_client;
        if (is_denied && is_new_client)
            policy->clients_affected += client->denied++ == 0;
    }
}

/* The index of the charge that has decided. The decision must have a policy. */
static size_t deciding_charge(const struct run *run, const struct request *request,
                              const ratemap_decision *decision)
{
    size_t count = run->traffic->sets[request->check_set].limit_count;

    if (run->decider->is_address_banned)
        return count;
    return count > 1 ? ratemap_decision_source(decision, run->decider->each, count) : 0;
}

/* NULL for a banned address, whose requests reach no route. */
static struct replay_route *deciding_route(const struct run *run, const struct request *request,
                                           const ratemap_decision *decision)
{
    const struct check_set *set = &run->traffic->sets[request->check_set];

    if (run->decider->is_address_banned)
        return NULL;
    if (set->route_count == 1 || !decision->policy)
        return &run->traffic->routes[set->route];
    return &run->traffic->routes[set->checks[deciding_charge(run, request, decision)].route];
}

/* As in a server, an admission counts in each route, and a denial in the one that denied. */
static void count_routes(struct run *run, const struct request *request,
                         const ratemap_decision *decision)
{
    const struct check_set *set = &run->traffic->sets[request->check_set];
    struct replay_route *route = decision->allowed ? NULL : deciding_route(run, request, decision);

    for (size_t i = 0; decision->allowed && i < set->route_count; i++)
        count(&run->traffic->routes[set->routes[i]].counts, decision);
    if (route)
        count(&route->counts, decision);
}

static void print_decision(const struct run *run, const struct request *request,
                           const ratemap_decision *decision)
{
    const struct traffic *traffic = run->traffic;
    const struct replay_route *route = deciding_route(run, request, decision);
    ratemap_text key = TEXT_OF("");

    if (decision->policy) {
        size_t charge = request->first_charge + deciding_charge(run, request, decision);
        key = client_key(&traffic->clients, &traffic->clients.all[traffic->charges[charge]]);
    }

    json_object *object = json_for_decision(decision, key.start, key.length);
    json_add_seconds(object, "time", request->time_ns);
    json_add_text(object, "route", route ? route->name : NULL);
    json_print(object);
}

static enum run_result decide_all(struct run *run)
{
    struct traffic *traffic = run->traffic;
    struct simulation *sim = run->sim;
    size_t step = 0;

    reset_counts(sim, traffic);
    for (size_t i = 0; i < traffic->request_count; i++) {
        const struct request *request = &traffic->requests[i];
        ratemap_decision decision;

        if (i + PREFETCH_AHEAD < traffic->request_count && request[PREFETCH_AHEAD].charge_count > 0)
            __builtin_prefetch(
                &traffic->clients.all[traffic->charges[request[PREFETCH_AHEAD].first_charge]]);

        enum run_result result = decider_decide(run->decider, request, EVERY_CLIENT, &decision);
        if (result != RUN_DONE)
            return result;

        while (request->time_ns - sim->start_ns - (int64_t)step * sim->step_ns >= sim->step_ns)
            step++;
        count(&sim->steps[step], &decision);
        count(&sim->counts, &decision);
        count_routes(run, request, &decision);
        count_charges(run, request, decision.allowed);

        if (run->prints_decisions)
            print_decision(run, request, &decision);
        else if (i % PROGRESS_EVERY == 0)
            progress_show("checking", i, i, traffic->request_count);
    }
    return RUN_DONE;
}

static enum run_result run_once(struct run *run)
{
    enum run_result result = decider_start(run->decider);

    return decider_stop(run->decider, result == RUN_DONE ? decide_all(run) : result);
}

static enum run_result run_and_print(struct run *run)
{
    progress_clear();
    run->prints_decisions = run->decider->needs_details = true;
    decider_add_headroom(run->decider);

    enum run_result result = run_once(run);
    if (result == RUN_TABLE_FULL)
        print_error("a table filled up during the simulation; raise `keys`");
    return result;
}

bool simulation_run(struct simulation *sim, struct traffic *traffic, bool prints_decisions)
{
    struct run run = {.sim = sim, .traffic = traffic, .decider = decider_create(traffic)};
    enum run_result result;

    do
        result = run_once(&run);
    while (result == RUN_TABLE_FULL);
    if (result == RUN_DONE && prints_decisions)
        result = run_and_print(&run);

    for (size_t i = 0; i < traffic->policy_count; i++) {
        traffic->policies[i].is_too_small = run.decider->settings[i].is_too_small;
        traffic->policies[i].bans_started = run.decider->settings[i].bans_started;
    }
    decider_free(run.decider);
    return result == RUN_DONE;
}
