/* The simulation uses a private region whose policies copy only the limits from the policy file. A
 * client's key there is its index. If a table fills up, the simulation restarts with a larger one,
 * so decisions are printed only in a final run, once the sizes are known.
 *
 * With `ban_scope = client`, each request is checked as a route's, so that the library bans and
 * denies its address as it does in a server.
 */
#include "replay/simulation.h"

#include <inttypes.h>
#include <stdlib.h>

#include "json.h"
#include "number.h"
#include "output.h"
#include "replay/alloc.h"
#include "replay/progress.h"
#include "replay/text.h"

#define TABLE_GROWTH       4
#define FIRST_BAN_CAPACITY 4096

enum run_result { RUN_DONE, RUN_TABLE_FULL, RUN_FAILED };

struct run {
    struct simulation *sim;
    struct traffic *traffic;
    bool prints_decisions;
    uint64_t ban_capacity;

    ratemap *map;
    ratemap_match match;
    bool is_address_banned; /* for the current request, which then reaches no policy */

    ratemap_policy **policies; /* in the simulation's region */
    ratemap_request checks[RATEMAP_REQUESTS_MAX];
    ratemap_decision each[RATEMAP_REQUESTS_MAX];
};

static void write_policy(FILE *file, const struct replay_policy *policy)
{
    const ratemap_policy_info *info = &policy->info;

    fprintf(file,
            "[policy %s]\nalgorithm = %s\nkeys = %" PRIu64
            "\nwhen_full = deny\nrecord_keys = false\n",
            policy->name, info->algorithm, policy->keys);
    if (info->calendar)
        fprintf(file, "limit = %.6f/%s\ntimezone = %s\n", info->count, info->calendar,
                info->timezone);
    else
        fprintf(file, "limit = %.6f/%" PRId64 ".%06" PRId64 "ms\n", info->count,
                info->period_ns / NS_PER_MS, info->period_ns % NS_PER_MS);
    if (info->ban_scope)
        fprintf(file, "ban = %s\nban_scope = %s\n", info->ban, info->ban_scope);
    if (info->burst > 0)
        fprintf(file, "burst = %.3f\n", info->burst);
    if (policy_is(policy, "leaky-bucket"))
        fprintf(file, "queue = %.3f\n", info->queue);
    if (info->align && !info->calendar)
        fprintf(file, "align = %s\n", info->align);
}

/* An address's key is already its network, whose first address stands for it. */
static ratemap *open_region(const struct traffic *traffic, uint64_t ban_capacity)
{
    struct text_buffer buffer;
    ratemap_error error = {RATEMAP_ERR_MEMORY, "out of memory"};

    if (text_buffer_open(&buffer)) {
        fprintf(buffer.file,
                "[ratemap]\ndenial_log = off\nmax_records = 1\nmax_auto_bans = %" PRIu64
                "\n[http]\nipv6_prefix = 128\n",
                ban_capacity);
        for (size_t i = 0; i < traffic->policy_count; i++) {
            if (policy_is_simulated(&traffic->policies[i]))
                write_policy(buffer.file, &traffic->policies[i]);
        }
    }

    ratemap *map = text_buffer_close(&buffer) ? ratemap_open_text(buffer.text, &error) : NULL;
    free(buffer.text);
    if (!map) {
        progress_clear();
        print_error("cannot create a region for the simulation: %s", error.message);
    }
    return map;
}

static void init_timeline(struct simulation *sim, const struct traffic *traffic)
{
    static const int64_t steps_seconds[] = {1,   2,    5,    10,   30,    60,    120,   300,
                                            600, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    int64_t first_ns = traffic->requests[0].time_ns;
    int64_t last_ns = traffic->requests[traffic->request_count - 1].time_ns;

    *sim = (struct simulation){.step_count = SIZE_MAX};
    for (size_t i = 0; sim->step_count > TIMELINE_STEPS_MAX; i++) {
        sim->step_ns = i < sizeof steps_seconds / sizeof *steps_seconds
                           ? steps_seconds[i] * NS_PER_SECOND
                           : 2 * sim->step_ns;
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

static struct replay_route *route_of(const struct traffic *traffic, const struct request *request)
{
    return &traffic->routes[traffic->sets[request->check_set].route];
}

static void count(struct counts *counts, const ratemap_decision *decision)
{
    counts->requests++;
    counts->denied += !decision->allowed;
    counts->delayed += decision->allowed && decision->delay_ns > 0;
}

static size_t first_checked(const struct run *run, const struct request *request)
{
    return run->is_address_banned ? request->charge_count - 1U : 0;
}

/* The request's charges, without that of its address. */
static size_t limit_count(const struct run *run, const struct request *request)
{
    return run->traffic->sets[request->check_set].limit_count;
}

/* A route may apply one policy to two keys, which may be equal. Each request is counted once. */
static void count_charges(struct run *run, const struct request *request, bool is_allowed)
{
    struct traffic *traffic = run->traffic;
    const uint32_t *charges = traffic->charges + request->first_charge;

    for (size_t i = first_checked(run, request); i < request->charge_count; i++) {
        struct client *client = &traffic->clients.all[charges[i]];
        struct replay_policy *policy = &traffic->policies[client->policy];
        bool is_denied = !run->each[i].allowed, is_delayed = run->each[i].delay_ns > 0;
        bool is_new_client = true, is_new_policy = true, was_denied = false, was_delayed = false;

        for (size_t j = first_checked(run, request); j < i; j++) {
            if (run->checks[j].policy != run->checks[i].policy)
                continue;
            is_new_policy = false;
            is_new_client &= charges[j] != charges[i];
            was_denied |= !run->each[j].allowed;
            was_delayed |= run->each[j].delay_ns > 0;
        }
        policy->counts.requests += is_new_policy;
        policy->counts.denied += is_denied && !was_denied;
        policy->counts.delayed += is_allowed && is_delayed && !was_delayed;
        client->requests += is_new_client;
        if (is_denied && is_new_client)
            policy->clients_affected += client->denied++ == 0;
    }
}

static ratemap_text deciding_key(const struct run *run, const struct request *request,
                                 const ratemap_decision *decision)
{
    const struct client_table *clients = &run->traffic->clients;

    if (!decision->policy)
        return TEXT_OF("");

    size_t source = run->is_address_banned
                        ? limit_count(run, request)
                        : ratemap_decision_source(decision, run->each, limit_count(run, request));
    return client_key(clients,
                      &clients->all[run->traffic->charges[request->first_charge + source]]);
}

static void print_decision(const struct run *run, const struct request *request,
                           const ratemap_decision *decision)
{
    ratemap_text key = deciding_key(run, request, decision);
    json_object *object = json_for_decision(decision, key.start, key.length);

    json_add_seconds(object, "time", request->time_ns);
    json_add_text(object, "route", route_of(run->traffic, request)->name);
    json_print(object);
}

static uint64_t next_table_size(const struct replay_policy *policy)
{
    uint64_t keys = policy->keys * TABLE_GROWTH;

    return policy->keys < policy->clients && policy->clients < keys ? policy->clients : keys;
}

static int check(struct run *run, size_t count, ratemap_decision *decision)
{
    const ratemap_request *only = run->checks;

    if (count > 1)
        return ratemap_check_all(run->checks, count, decision, run->each);
    ratemap_check_at(only->policy, only->key, only->key_len, only->cost, only->now_ns, run->each);
    *decision = run->each[0];
    return decision->status;
}

/* The region has no routes, so the match is empty unless the address is banned. */
static int check_with_address(struct run *run, const struct request *request,
                              ratemap_decision *decision)
{
    const struct client_table *clients = &run->traffic->clients;
    size_t count = limit_count(run, request);
    ratemap_text key =
        client_key(clients, &clients->all[run->traffic->charges[request->first_charge + count]]);
    const char *slash = memchr(key.start, '/', key.length);
    ratemap_http_request http = {
        .size = sizeof http,
        .target = TEXT_OF("/"),
        .peer_text = {key.start, slash ? (size_t)(slash - key.start) : key.length},
        .flags = RATEMAP_AT,
        .now_ns = request->time_ns,
    };
    int status = ratemap_route_match(run->map, &http, &run->match);

    if (status < 0)
        return status;
    run->is_address_banned = run->match.count > 0;
    if (run->is_address_banned) {
        memset(run->each, 0, count * sizeof *run->each);
    } else {
        run->match.count = count;
        memcpy(run->match.requests, run->checks, count * sizeof *run->checks);
    }
    status = ratemap_route_check(&run->match, decision, run->each);
    run->checks[count].policy = NULL;
    run->each[count] = (ratemap_decision){.allowed = !run->is_address_banned};
    return status;
}

static enum run_result decide(struct run *run, const struct request *request,
                              ratemap_decision *decision)
{
    struct traffic *traffic = run->traffic;
    const struct route_check *checks = traffic->sets[request->check_set].checks;

    if (request->charge_count == 0 || !run->map) {
        *decision = run->each[0] = (ratemap_decision){.allowed = true};
        return RUN_DONE;
    }
    for (size_t i = 0; i < limit_count(run, request); i++)
        run->checks[i] = (ratemap_request){
            .policy = run->policies[checks[i].policy],
            .key = &traffic->charges[request->first_charge + i],
            .key_len = sizeof *traffic->charges,
            .cost = checks[i].cost,
            .flags = RATEMAP_AT,
            .now_ns = request->time_ns,
        };

    int status = traffic->has_client_bans ? check_with_address(run, request, decision)
                                          : check(run, request->charge_count, decision);
    if (status < 0) {
        progress_clear();
        print_error("%s", ratemap_strerror(status));
        return RUN_FAILED;
    }
    for (size_t i = 0; i < request->charge_count; i++) {
        if (run->each[i].reason == RATEMAP_REASON_TABLE_FULL) {
            struct replay_policy *policy = &traffic->policies[checks[i].policy];
            policy->is_too_small |= policy->keys == policy->info.keys;
            policy->keys = next_table_size(policy);
            return RUN_TABLE_FULL;
        }
    }
    return RUN_DONE;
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
        enum run_result result = decide(run, request, &decision);
        if (result != RUN_DONE)
            return result;

        while (request->time_ns - sim->start_ns - (int64_t)step * sim->step_ns >= sim->step_ns)
            step++;
        count(&sim->steps[step], &decision);
        count(&sim->counts, &decision);
        count(&route_of(traffic, request)->counts, &decision);
        count_charges(run, request, decision.allowed);

        if (run->prints_decisions)
            print_decision(run, request, &decision);
        else if (i % PROGRESS_EVERY == 0)
            progress_show("checking", i, i, traffic->request_count);
    }
    return RUN_DONE;
}

/* Returns false if a ban, or the memory of its step, may have been evicted. A key's ban may come
 * with one of an address. */
static bool count_bans(struct run *run)
{
    struct traffic *traffic = run->traffic;
    uint64_t bans = 0, clients = 0;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct replay_policy *policy = &traffic->policies[i];
        ratemap_stats stats = {.size = sizeof stats};

        if (policy->info.ban_scope && ratemap_policy_stats(run->policies[i], &stats) == RATEMAP_OK)
            policy->bans_started = stats.bans_started;
        bans += policy->bans_started * (traffic->has_client_bans ? 2 : 1);
        clients += policy->info.ban_scope || policy->is_client_ban ? policy->clients : 0;
    }

    uint64_t needed = bans < 2 * clients ? bans : 2 * clients;
    if (needed <= run->ban_capacity)
        return true;
    run->ban_capacity = 2 * needed;
    return false;
}

static enum run_result run_once(struct run *run)
{
    const struct traffic *traffic = run->traffic;
    bool has_limits = false;

    for (size_t i = 0; i < traffic->policy_count; i++)
        has_limits |= policy_is_simulated(&traffic->policies[i]);
    if (has_limits && !(run->map = open_region(traffic, run->ban_capacity)))
        return RUN_FAILED;
    for (size_t i = 0; has_limits && i < traffic->policy_count; i++)
        run->policies[i] = ratemap_find(run->map, traffic->policies[i].name);

    enum run_result result = decide_all(run);
    if (result == RUN_DONE && !count_bans(run))
        result = RUN_TABLE_FULL;
    ratemap_close(run->map);
    return result;
}

/* Each region has its own hash seed, so a table that barely fitted needs headroom in this run. */
static enum run_result run_and_print(struct run *run)
{
    struct traffic *traffic = run->traffic;

    progress_clear();
    run->prints_decisions = true;
    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (traffic->policies[i].keys < traffic->policies[i].clients)
            traffic->policies[i].keys = next_table_size(&traffic->policies[i]);
    }

    enum run_result result = run_once(run);
    if (result == RUN_TABLE_FULL)
        print_error("a table filled up during the simulation; raise `keys`");
    return result;
}

bool simulation_run(struct simulation *sim, struct traffic *traffic, bool prints_decisions)
{
    struct run run = {.sim = sim, .traffic = traffic, .ban_capacity = FIRST_BAN_CAPACITY};
    enum run_result result;

    run.policies = xcalloc(traffic->policy_count, sizeof(ratemap_policy *));
    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct replay_policy *policy = &traffic->policies[i];
        policy->keys = policy->clients < policy->info.keys ? policy->clients : policy->info.keys;
    }

    do
        result = run_once(&run);
    while (result == RUN_TABLE_FULL);
    if (result == RUN_DONE && prints_decisions)
        result = run_and_print(&run);

    free(run.policies);
    return result == RUN_DONE;
}
