/* A trial gives the result of a whole replay in which one policy has its recommended setting. It
 * is faster for two reasons:
 *
 *   - A client whose required limit is met is never denied, so it affects no other. A request that
 *     has only such clients is left out.
 *   - Policies that never share a request with another check are tried in the same run.
 */
#include "replay/impact.h"

#include <stdlib.h>

#include "replay/alloc.h"
#include "replay/decider.h"

#define EVERY_LONE_POLICY SIZE_MAX

/* A table of timestamps or permits grows with its limit, which may now be far above the file's. */
#define INITIAL_KEYS 256

enum client_state { LEFT_OUT, AT_RISK, DENIED };

struct trial {
    struct traffic *traffic;
    size_t percentile;
    enum setting_kind kind;
    struct decider *decider;
    struct impact **impacts; /* by policy: where its result goes, or NULL if it is not tried */
    uint8_t *states;         /* by client */
};

/* Whether a client's required amount proves that it is not denied. It does not if leaving out a
 * request can raise the usage, as by moving a window or losing a refund, or if costs are rounded
 * differently under another limit. */
static bool has_exact_requirements(const struct replay_policy *policy)
{
    return !policy->needs_response && !policy->has_fractional_cost &&
           !(policy->info.align && strcmp(policy->info.align, "first-request") == 0);
}

static bool is_lone(const struct traffic *traffic, const struct replay_policy *policy)
{
    return !policy->shares_requests && !traffic->has_client_bans;
}

static void choose_policies(struct trial *trial, size_t chosen)
{
    struct traffic *traffic = trial->traffic;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct replay_policy *policy = &traffic->policies[i];
        struct recommendation *all = policy->recommended[trial->kind];
        struct recommendation *recommended = &all[trial->percentile];

        trial->impacts[i] = NULL;
        if (!policy_is_simulated(policy) || recommended->amount == NO_LIMIT ||
            (chosen == EVERY_LONE_POLICY ? !is_lone(traffic, policy) : chosen != i))
            continue;

        struct policy_setting setting = setting_with(policy, trial->kind, recommended->amount);
        if (trial->percentile > 0 && recommended[-1].amount == recommended->amount) {
            recommended->impact = recommended[-1].impact;
        } else if (setting_is_valid(policy, setting)) {
            if ((policy_is(policy, "sliding-log") || policy->info.is_in_flight) &&
                setting.keys > INITIAL_KEYS)
                setting.keys = INITIAL_KEYS;
            trial->decider->settings[i] = setting;
            trial->impacts[i] = &recommended->impact;
            recommended->impact = (struct impact){true, policy->counts.requests, 0, 0};
        }
    }
}

static bool may_be_denied(struct trial *trial, uint32_t client, bool is_exact)
{
    struct traffic *traffic = trial->traffic;
    uint16_t index = traffic->clients.all[client].policy;
    const struct replay_policy *policy = &traffic->policies[index];

    if (!trial->impacts[index])
        return !is_exact ||
               (double)traffic->clients.all[client].required_limit > policy->info.count;

    uint64_t amount = policy->recommended[trial->kind][trial->percentile].amount;
    return *required_amount(traffic, client, trial->kind) > amount || !is_exact;
}

/* Returns false if the trial's policies can deny nothing. */
static bool choose_clients(struct trial *trial, bool are_lone)
{
    const struct traffic *traffic = trial->traffic;
    struct policy_setting *settings = trial->decider->settings;
    bool *is_exact = xcalloc(traffic->policy_count, sizeof *is_exact), has_risk = false;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        is_exact[i] = has_exact_requirements(&traffic->policies[i]);
        settings[i].clients = are_lone ? 0 : settings[i].clients;
    }
    for (uint32_t i = 0; i < traffic->clients.count; i++) {
        uint16_t index = traffic->clients.all[i].policy;
        bool is_at_risk = (trial->impacts[index] ||
                           (!are_lone && !is_lone(traffic, &traffic->policies[index]))) &&
                          may_be_denied(trial, i, is_exact[index]);

        trial->states[i] = is_at_risk ? AT_RISK : LEFT_OUT;
        settings[index].clients += are_lone && is_at_risk;
        has_risk |= is_at_risk && trial->impacts[index];
    }
    for (size_t i = 0; i < traffic->policy_count; i++)
        settings[i].keys =
            settings[i].keys < settings[i].clients ? settings[i].keys : settings[i].clients;
    free(is_exact);
    return has_risk;
}

/* Counts as the simulation does. Only one policy is tried in any request. */
static void count(struct trial *trial, const struct request *request)
{
    const struct traffic *traffic = trial->traffic;
    const struct check_set *set = &traffic->sets[request->check_set];
    struct impact *tried = NULL;
    bool is_denied = false;

    for (size_t i = 0; i < set->limit_count; i++) {
        struct impact *impact = trial->impacts[set->checks[i].policy];
        uint8_t *state = &trial->states[traffic->charges[request->first_charge + i]];

        tried = impact ? impact : tried;
        if (!impact || trial->decider->each[i].allowed || trial->decider->is_address_banned)
            continue;
        impact->clients_affected += *state != DENIED;
        *state = DENIED;
        is_denied = true;
    }
    if (tried) {
        tried->denied += is_denied;
        tried->requests += traffic->has_client_bans && !trial->decider->is_address_banned;
    }
}

static bool is_left_out(const struct trial *trial, const struct request *request)
{
    for (size_t i = 0; i < request->charge_count; i++) {
        if (trial->states[trial->traffic->charges[request->first_charge + i]] != LEFT_OUT)
            return false;
    }
    return true;
}

/* Every address is at risk of a ban, so with client bans the run sees and counts all requests. */
static void reset_counts(struct trial *trial)
{
    const struct traffic *traffic = trial->traffic;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct impact *impact = trial->impacts[i];
        if (impact)
            *impact = (struct impact){true, traffic->has_client_bans ? 0 : impact->requests, 0, 0};
    }
    for (size_t i = 0; i < traffic->clients.count; i++)
        trial->states[i] = trial->states[i] == LEFT_OUT ? LEFT_OUT : AT_RISK;
}

static enum run_result run_once(struct trial *trial)
{
    const struct traffic *traffic = trial->traffic;
    enum run_result result = decider_start(trial->decider);

    reset_counts(trial);
    for (size_t i = 0; i < traffic->request_count && result == RUN_DONE; i++) {
        const struct request *request = &traffic->requests[i];
        ratemap_decision decision;

        if (is_left_out(trial, request))
            continue;
        result = decider_decide(trial->decider, request, EVERY_CLIENT, &decision);
        count(trial, request);
    }
    return decider_stop(trial->decider, result);
}

static bool has_policies(const struct trial *trial)
{
    for (size_t i = 0; i < trial->traffic->policy_count; i++) {
        if (trial->impacts[i])
            return true;
    }
    return false;
}

/* `chosen` is a policy's index, or EVERY_LONE_POLICY. */
static bool try_recommendations(struct trial *trial, size_t chosen)
{
    enum run_result result = RUN_DONE;

    for (int i = 0; i < SETTING_COUNT * PERCENTILE_COUNT && result == RUN_DONE; i++) {
        trial->kind = (enum setting_kind)(i / PERCENTILE_COUNT);
        trial->percentile = (size_t)i % PERCENTILE_COUNT;
        trial->decider = decider_create(trial->traffic);
        choose_policies(trial, chosen);
        if (has_policies(trial) && choose_clients(trial, chosen == EVERY_LONE_POLICY)) {
            do
                result = run_once(trial);
            while (result == RUN_TABLE_FULL);
        }
        decider_free(trial->decider);
    }
    return result == RUN_DONE;
}

bool impacts_compute(struct traffic *traffic)
{
    struct trial trial = {
        .traffic = traffic,
        .impacts = xcalloc(traffic->policy_count, sizeof(struct impact *)),
        .states = xcalloc(traffic->clients.count, sizeof *trial.states),
    };
    bool ok = try_recommendations(&trial, EVERY_LONE_POLICY);

    for (size_t i = 0; ok && i < traffic->policy_count; i++)
        ok = is_lone(traffic, &traffic->policies[i]) || try_recommendations(&trial, i);
    free(trial.impacts);
    free(trial.states);
    return ok;
}
