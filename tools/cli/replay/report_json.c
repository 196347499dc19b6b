#include "json.h"
#include "replay/report.h"
#include "replay/required_limit.h"

#define CLIENTS_LISTED 10000

static json_object *add_object(json_object *parent, const char *name)
{
    json_object *child = json_object_new_object();

    json_object_object_add(parent, name, child);
    return child;
}

static void add_tally(json_object *object, struct tally tally)
{
    json_add_count(object, "requests", tally.requests);
    json_add_count(object, "allowed", tally.requests - tally.denied);
    json_add_count(object, "denied", tally.denied);
    json_add_count(object, "delayed", tally.delayed);
}

static void add_limit(json_object *object, const char *name, uint64_t n)
{
    if (n == NO_LIMIT)
        json_add_text(object, name, NULL);
    else
        json_add_count(object, name, n);
}

static void add_policy(json_object *object, const struct tried_policy *policy)
{
    add_tally(object, policy->tally);
    json_add_count(object, "clients", policy->clients);
    json_add_count(object, "clients_hit", policy->clients_hit);
    json_add_text(object, "algorithm", policy->info.algorithm);
    json_add_amount(object, "limit", policy->info.count);
    json_add_seconds(object, "period", policy->info.period_ns);
    json_add_flag(object, "dry_run", policy->info.dry_run);

    for (size_t share = 0; share < SHARE_COUNT; share++) {
        char name[32];
        snprintf(name, sizeof name, "to_spare_%u", spared_percents[share]);

        json_object *sparing = add_object(object, name);
        add_limit(sparing, "limit", policy->sparing[share].limit);
        if (demand_room_name(policy))
            add_limit(sparing, demand_room_name(policy), policy->sparing[share].room);
    }
}

static json_object *list_clients(const struct report *report)
{
    json_object *list = json_object_new_array();

    for (size_t i = 0; i < report->hit_count && i < CLIENTS_LISTED; i++) {
        const struct client *client = report->hit[i];
        ratemap_text key = client_key(&report->traffic->clients, client);
        json_object *object = json_object_new_object();

        json_add_text(object, "policy", report->traffic->policies[client->policy].name);
        json_add_bytes(object, "key", key.start, key.length);
        json_add_count(object, "requests", client->requests);
        json_add_count(object, "denied", client->denied);
        add_limit(object, "needs", client->needs);
        json_object_array_add(list, object);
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

    add_tally(summary, report->trial->tally);
    json_add_count(summary, "skipped", report->skipped);
    json_add_seconds(summary, "first", report->first_ns);
    json_add_seconds(summary, "last", report->last_ns);

    json_object *policies = add_object(summary, "policies");
    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (traffic->policies[i].clients > 0)
            add_policy(add_object(policies, traffic->policies[i].name), &traffic->policies[i]);
    }

    json_object *routes = add_object(summary, "routes");
    for (size_t i = 0; i < traffic->route_count; i++)
        add_tally(add_object(routes, traffic->routes[i].name), traffic->routes[i].tally);
    json_add_count(summary, "unrouted",
                   traffic->is_by_address ? 0
                                          : traffic->routes[traffic->route_count].tally.requests);

    json_object_object_add(summary, "most_denied", list_clients(report));
    json_object_object_add(summary, "notes", list_notes(report));
    json_print(summary);
}
