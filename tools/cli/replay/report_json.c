/* Prints the replay report as JSON. */
#include "json.h"
#include "replay/report.h"
#include "replay/required_limit.h"

#define CLIENTS_LISTED 10000

static void add_counts(json_object *object, struct counts counts)
{
    json_add_count(object, "requests", counts.requests);
    json_add_count(object, "allowed", counts.requests - counts.denied);
    json_add_count(object, "denied", counts.denied);
    json_add_count(object, "delayed", counts.delayed);
}

static void add_limit(json_object *object, const char *name, uint64_t n)
{
    if (n == NO_LIMIT)
        json_add_text(object, name, NULL);
    else
        json_add_count(object, name, n);
}

static double share_of(uint64_t part, uint64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : 0;
}

void json_add_impact(json_object *object, struct impact impact, uint64_t clients)
{
    json_add_count(object, "denied", impact.denied);
    json_add_count(object, "clients_hit", impact.clients_affected);
    json_add_amount(object, "request_share", share_of(impact.denied, impact.requests));
    json_add_amount(object, "client_share", share_of(impact.clients_affected, clients));
}

static void add_recommendations(json_object *object, const struct replay_policy *policy,
                                size_t percentile)
{
    const char *keys[SETTING_COUNT] = {"limit", bucket_size_key(policy)};
    char name[32];

    snprintf(name, sizeof name, "to_spare_%u", unaffected_percents[percentile]);
    json_object *amounts = json_add_object(object, name);
    snprintf(name, sizeof name, "to_spare_%u_denies", unaffected_percents[percentile]);
    json_object *impacts = json_add_object(object, name);

    for (enum setting_kind kind = 0; kind < SETTING_COUNT && keys[kind]; kind++) {
        struct recommendation recommended = policy->recommended[kind][percentile];

        add_limit(amounts, keys[kind], recommended.amount);
        if (recommended.impact.is_known)
            json_add_impact(json_add_object(impacts, keys[kind]), recommended.impact,
                            policy->clients);
        else
            json_add_text(impacts, keys[kind], NULL);
    }
}

static void add_policy(json_object *object, const struct replay_policy *policy)
{
    add_counts(object, policy->counts);
    json_add_count(object, "clients", policy->clients);
    json_add_count(object, "clients_hit", policy->clients_affected);
    json_add_text(object, "algorithm", policy->info.algorithm);
    json_add_amount(object, "limit", policy->info.count);
    json_add_seconds(object, "period",
                     policy->info.is_in_flight ? RATEMAP_NEVER : policy->info.period_ns);
    json_add_flag(object, "dry_run", policy->info.dry_run);
    if (policy->info.calendar)
        json_add_text(object, "calendar", policy->info.calendar);
    if (policy->info.ban_scope)
        json_add_count(object, "bans_started", policy->bans_started);

    for (size_t i = 0; i < PERCENTILE_COUNT; i++)
        add_recommendations(object, policy, i);
}

static json_object *list_clients(const struct report *report)
{
    json_object *list = json_object_new_array();

    for (size_t i = 0; i < report->affected_count && i < CLIENTS_LISTED; i++) {
        const struct client *client = report->affected[i];
        ratemap_text key = client_key(&report->traffic->clients, client);
        json_object *object = json_append_object(list);

        json_add_text(object, "policy", report->traffic->policies[client->policy].name);
        json_add_bytes(object, "key", key.start, key.length);
        json_add_count(object, "requests", client->requests);
        json_add_count(object, "denied", client->denied);
        add_limit(object, "needs", client->required_limit);
    }
    return list;
}

static json_object *list_notes(const struct report *report)
{
    json_object *list = json_object_new_array();

    for (size_t i = 0; i < report->note_count; i++)
        json_object_array_add(list, json_object_new_string(report->notes[i].text));
    return list;
}

void report_print_json(const struct report *report)
{
    const struct traffic *traffic = report->traffic;
    json_object *summary = json_object_new_object();

    add_counts(summary, report->simulation->counts);
    json_add_count(summary, "skipped", report->skipped);
    json_add_seconds(summary, "first", report->first_ns);
    json_add_seconds(summary, "last", report->last_ns);

    json_object *policies = json_add_object(summary, "policies");
    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (policy_is_simulated(&traffic->policies[i]))
            add_policy(json_add_object(policies, traffic->policies[i].name), &traffic->policies[i]);
    }

    if (traffic->has_client_bans) {
        const struct replay_policy *addresses = &traffic->policies[traffic->policy_count - 1];
        json_object *bans = json_add_object(summary, "client_bans");
        json_add_count(bans, "denied", addresses->counts.denied);
        json_add_count(bans, "clients_hit", addresses->clients_affected);
    }

    json_object *routes = json_add_object(summary, "routes");
    for (size_t i = 0; i < traffic->route_count; i++)
        add_counts(json_add_object(routes, traffic->routes[i].name), traffic->routes[i].counts);
    uint64_t unrouted = traffic->routes[traffic->route_count].counts.requests;
    json_add_count(summary, "unrouted", traffic->is_by_address ? 0 : unrouted);

    json_object_object_add(summary, "most_denied", list_clients(report));
    json_object_object_add(summary, "notes", list_notes(report));
    json_print(summary);
}
