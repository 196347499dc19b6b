#include "config/route_validate.h"

#include "algorithm/registry.h"
#include "config/descriptor.h"

/* ---- Policies ---- */

static const struct policy *find_policy(const struct route_context *context, const char *name)
{
    for (size_t i = 0; i < context->policy_count; i++) {
        if (strcmp(context->policies[i].name, name) == 0)
            return &context->policies[i];
    }
    return NULL;
}

static bool check_limit(const struct source *source, const struct route_context *context,
                        const struct route *route, const char *name)
{
    const struct policy *policy = find_policy(context, name);

    if (!policy)
        return fail_at(source, route->apply_line,
                       "there is no policy %s; add [policy %s], or apply another", name, name);
    if (settlement_needs_response(&route->settlement) &&
        (algorithms[policy->algorithm]->takes & TAKES_HOLD))
        return fail_at(source, route->apply_line,
                       "policy %s counts requests in flight, so it cannot be charged by the "
                       "response; apply it in a route of its own, with continue = true",
                       name);
    if (route->settlement.source == COST_RESPONSE_TIME &&
        policy->algorithm == ALGORITHM_sliding_log)
        warn_at(source, route->apply_line,
                "policy %s is a sliding log, which rounds each response time up to a whole second; "
                "use a token bucket or a window",
                name);
    return true;
}

/* The route's policies exist. */
static void warn_about_unused_weight(const struct source *source,
                                     const struct route_context *context, size_t index)
{
    const struct route *route = &context->routes[index];
    unsigned takes = 0;

    for (size_t i = 0; i < route->limit_count; i++)
        takes |= algorithms[find_policy(context, route->limits[i].policy)->algorithm]->takes;
    if (route->weight > 1 && !(takes & TAKES_RESERVE))
        warn_at(source, route->line,
                "the weight of route %s has no effect, because it applies no fair-share policy",
                context->names[index].name);
}

/* ---- Earlier routes ---- */

static bool covers_condition(const struct condition *when, const struct condition *other)
{
    return when->header.name[0] == '\0' || (strcmp(when->header.name, other->header.name) == 0 &&
                                            strcmp(when->value, other->value) == 0);
}

static bool covers_clients(const struct route *route, const struct route *other)
{
    return !route->has_from || (other->has_from && networks_cover(&route->from, &other->from));
}

/* Whether `route` matches all of this method's requests that `other` matches. No route lists the
 * empty method, so that stands for any. */
static bool covers(const struct route *route, const struct route *other, struct span method)
{
    return pattern_covers_path(&route->pattern, &other->pattern) &&
           pattern_matches_method(&route->pattern, method) &&
           covers_condition(&route->when, &other->when) &&
           globs_cover(&route->hosts, &other->hosts) &&
           globs_cover(&route->user_agents, &other->user_agents) && covers_clients(route, other);
}

static struct span methods_of(const struct route *route)
{
    return span_of(route->pattern.takes_any_method ? "" : route->pattern.methods);
}

static size_t first_to_take(const struct route *routes, size_t index, struct span method)
{
    size_t i = 0;

    while (i < index && (routes[i].continues || !covers(&routes[i], &routes[index], method)))
        i++;
    return i;
}

static void warn_if_shadowed(const struct source *source, const struct route_context *context,
                             size_t index)
{
    const struct route *routes = context->routes;
    struct span methods = methods_of(&routes[index]);
    size_t first;

    do {
        first = first_to_take(routes, index, span_cut(&methods, ' '));
    } while (first < index && methods.length > 0);
    if (first < index)
        warn_at(source, routes[index].line,
                "route %s can never match, because route %s on line %u takes its requests first; "
                "move it above that route",
                context->names[index].name, context->names[first].name, routes[first].line);
}

static bool check_limit_count(const struct source *source, const struct route *routes, size_t index)
{
    struct span methods = methods_of(&routes[index]);

    do {
        struct span method = span_cut(&methods, ' ');
        size_t count = routes[index].limit_count;

        for (const struct route *route = routes; route < routes + index; route++)
            count +=
                route->continues && covers(route, &routes[index], method) ? route->limit_count : 0;
        if (count > RATEMAP_ROUTE_POLICIES_MAX)
            return fail_at(
                source, routes[index].apply_line,
                "with the earlier routes that continue, a request would have %zu limits; "
                "the maximum is %d",
                count, RATEMAP_ROUTE_POLICIES_MAX);
    } while (methods.length > 0);
    return true;
}

/* ---- The route itself ---- */

static void warn_about_conditions(const struct source *source, const struct route *route,
                                  const char *name, bool has_proxies)
{
    if (strchr(route->when.header.name, '_'))
        warn_at(source, route->line,
                "route %s may never match, because nginx and gunicorn drop headers with _ in their "
                "names; use - in `when` and in the proxy",
                name);
    if (route->when.header.name[0] != '\0' && !has_proxies)
        warn_at(source, route->line,
                "route %s can never match, because `when` believes only trusted proxies; list the "
                "proxy that sets the header in trusted_proxies, under [http]",
                name);
    if (route->has_from && route->from.count == 0)
        warn_at(source, route->line, "route %s can never match, because `from` lists no client",
                name);
}

/* ---- A [descriptor] section ---- */

static void warn_about_envoy(const struct source *source, const struct route *route,
                             const struct policy *policy)
{
    if (algorithms[policy->algorithm]->takes & TAKES_HOLD)
        warn_at(source, route->apply_line,
                "policy %s counts requests in flight, but Envoy never reports the end of one, so "
                "each permit is held until `hold` expires; use a rate",
                policy->name);
    if (policy->limit.queue_milli > 0)
        warn_at(source, route->apply_line,
                "policy %s delays its answers, but by default Envoy admits a request after 20 ms; "
                "use a token bucket, or give Envoy's filter a longer timeout",
                policy->name);
}

static void warn_about_descriptor(const struct source *source, const struct route_context *context,
                                  size_t index)
{
    const struct route *routes = context->routes, *route = &routes[index];
    size_t first = 0;

    for (size_t i = 0; i < route->limit_count; i++)
        warn_about_envoy(source, route, find_policy(context, route->limits[i].policy));
    while (!routes[first].descriptor ||
           !descriptor_pattern_covers(routes[first].descriptor, route->descriptor))
        first++;
    if (first < index)
        warn_at(source, route->line,
                "descriptor %s can never match, because descriptor %s on line %u matches first; "
                "move it above that section",
                context->names[index].name, context->names[first].name, routes[first].line);
}

bool route_validate(const struct source *source, const struct route_context *context, size_t index)
{
    const struct route *route = &context->routes[index];

    for (size_t i = 0; i < route->limit_count; i++) {
        if (!check_limit(source, context, route, route->limits[i].policy))
            return false;
    }
    if (route->descriptor) {
        warn_about_descriptor(source, context, index);
        return true;
    }
    if ((route->body_types & BODY_JSON) && !RATEMAP_HAS_JSON)
        return fail_at(
            source, route->apply_line,
            "this ratemap was built without JSON; build it with cJSON to use json: keys");
    warn_about_unused_weight(source, context, index);
    warn_if_shadowed(source, context, index);
    warn_about_conditions(source, route, context->names[index].name, context->has_proxies);
    return check_limit_count(source, context->routes, index);
}
