/* Prints a plan as JSON. Its fields have the names that a replay's have. */
#include "replay/report.h"
#include "suggest/plan.h"

static void add_policy(json_object *object, const struct planned_policy *policy)
{
    json_add_text(object, "algorithm", policy_algorithm(policy));
    json_add_count(object, "limit", policy->limit);
    json_add_seconds(object, "period", policy_period_ns(policy));
    json_add_count(object, "keys", policy->keys);
    json_add_count(object, "requests", policy->impact.requests);
    json_add_count(object, "clients", policy->clients);
    json_add_impact(object, policy->impact, policy->clients);
}

static void add_route(json_object *object, const struct planned_route *route)
{
    json_add_text(object, "match", route->match);
    json_add_text(object, "policy", route->policy->name);
    json_add_text(object, "refund_on", route->refunds ? route->success : NULL);
}

void plan_print_json(const struct plan *plan, const char *text)
{
    json_object *summary = json_object_new_object();

    json_add_count(summary, "requests", plan->impact.requests);
    json_add_count(summary, "clients", plan->clients);
    json_add_impact(summary, plan->impact, plan->clients);
    json_add_count(summary, "skipped", plan->skipped);
    json_add_seconds(summary, "first", plan->first_ns);
    json_add_seconds(summary, "last", plan->last_ns);

    json_object *policies = json_add_object(summary, "policies");
    for (size_t i = 0; i < plan->policy_count; i++)
        add_policy(json_add_object(policies, plan->policies[i].name), &plan->policies[i]);

    json_object *routes = json_add_object(summary, "routes");
    for (size_t i = 0; i < plan->route_count; i++)
        add_route(json_add_object(routes, plan->routes[i].name), &plan->routes[i]);

    json_object *notes = json_add_array(summary, "notes");
    for (size_t i = 0; i < plan->note_count; i++)
        json_object_array_add(notes, json_object_new_string(plan->notes[i].text));
    json_add_text(summary, "policy_file", text);
    json_print(summary);
}
