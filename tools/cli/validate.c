/* `ratemap validate`: describes a policy file without opening a region. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "json.h"
#include "number.h"
#include "output.h"
#include "policy_file.h"
#include "policy_kind.h"

static ratemap_policy_info describe(const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_policy_describe(policy, &info);
    return info;
}

static ratemap_route_info describe_route(const ratemap_route *route)
{
    ratemap_route_info info = {.size = sizeof info};
    ratemap_route_describe(route, &info);
    return info;
}

/* A fair share ignores `when_full`. In flight, it has no table of keys either. */
static void print_table(const ratemap_policy_info *info)
{
    if (is_fair_share(info) && info->is_in_flight)
        printf("any number of keys in %s", format_size(info->bytes).text);
    else
        printf("%" PRIu64 " keys in %s", info->keys, format_size(info->bytes).text);
    if (!is_fair_share(info))
        printf(", %s when full", info->when_full);
    putchar('\n');
}

static void print_as_text(ratemap *map)
{
    const ratemap_route *route;
    const ratemap_policy *policy;
    const char *path = ratemap_region_path(map);
    size_t count = 0;

    for (; (policy = ratemap_policy_at(map, count)); count++) {
        ratemap_policy_info info = describe(policy);
        printf("%s: %s%s\n    %s, costs in steps of %s, ", ratemap_policy_name(policy),
               info.summary, info.dry_run ? " (dry run)" : "", info.algorithm,
               format_amount(info.cost_unit).text);
        print_table(&info);
        if (is_cluster_policy(&info))
            printf("    %s\n", info.sharing);
        if (info.calendar)
            printf("    next reset %s\n", info.next_reset);
        if (info.ban_scope)
            printf("    a denial bans the %s for %s\n",
                   strcmp(info.ban_scope, "client") == 0 ? "key and the client's address" : "key",
                   info.ban);
    }
    for (size_t i = 0; (route = ratemap_route_at(map, i)); i++)
        printf("route %s: %s\n", ratemap_route_name(route), describe_route(route).summary);
    for (size_t i = 0; (route = ratemap_descriptor_section_at(map, i)); i++)
        printf("descriptor %s: %s\n", ratemap_route_name(route), describe_route(route).summary);
    printf("%zu %s, %s", count, count == 1 ? "policy" : "policies",
           format_size(ratemap_region_bytes(map)).text);
    if (path) {
        fputs(" in ", stdout);
        write_escaped(stdout, path, strlen(path));
    }
    printf("\n%s at peak, if `apply` migrates every policy to a new table of the same size\n",
           format_size(ratemap_region_peak_bytes(map)).text);
}

static void add_sharing(json_object *object, const ratemap_policy_info *info)
{
    json_add_text(object, "lease", info->lease);
    if (info->lease_size > 0)
        json_add_amount(object, "lease_size", info->lease_size);
    json_add_amount(object, "overdraft", info->overdraft);
    json_add_text(object, "on_unreachable", info->on_unreachable);
    json_add_text(object, "sharing", info->sharing);
}

static void add_routes(json_object *routes, ratemap *map,
                       ratemap_route *(*route_at)(ratemap *map, size_t index))
{
    const ratemap_route *route;

    for (size_t i = 0; (route = route_at(map, i)); i++)
        json_add_text(json_add_object(routes, ratemap_route_name(route)), "summary",
                      describe_route(route).summary);
}

static void print_as_json(ratemap *map)
{
    json_object *all = json_object_new_object();
    const ratemap_policy *policy;
    const char *warning;

    json_add_text(all, "region", ratemap_region_path(map));
    json_add_text(all, "snapshot", ratemap_snapshot_path(map));
    json_add_count(all, "bytes", ratemap_region_bytes(map));
    json_add_count(all, "peak_bytes", ratemap_region_peak_bytes(map));

    json_object *policies = json_add_object(all, "policies");
    for (size_t i = 0; (policy = ratemap_policy_at(map, i)); i++) {
        ratemap_policy_info info = describe(policy);
        json_object *one = json_add_object(policies, ratemap_policy_name(policy));
        json_add_text(one, "algorithm", info.algorithm);
        json_add_text(one, "summary", info.summary);
        json_add_amount(one, "limit", info.limit);
        json_add_flag(one, "in_flight", info.is_in_flight);
        json_add_amount(one, "cost_unit", info.cost_unit);
        json_add_count(one, "keys", info.keys);
        json_add_text(one, "when_full", info.when_full);
        json_add_flag(one, "dry_run", info.dry_run);
        json_add_flag(one, "record_keys", info.record_keys);
        json_add_count(one, "bytes", info.bytes);
        json_add_text(one, "scope", info.scope);
        if (is_cluster_policy(&info))
            add_sharing(one, &info);
        if (info.calendar) {
            json_add_text(one, "calendar", info.calendar);
            json_add_text(one, "timezone", info.timezone);
            json_add_text(one, "next_reset", info.next_reset);
        }
        if (is_fair_share(&info))
            json_add_amount(one, "reserve", info.reserve);
        if (info.max_wait_ns > 0) {
            json_add_seconds(one, "max_wait", info.max_wait_ns);
            json_add_count(one, "max_waiters", info.max_waiters);
        }
        if (info.ban_scope) {
            json_add_text(one, "ban", info.ban);
            json_add_text(one, "ban_scope", info.ban_scope);
        }
    }

    add_routes(json_add_object(all, "routes"), map, ratemap_route_at);
    add_routes(json_add_object(all, "descriptors"), map, ratemap_descriptor_section_at);

    json_object *warnings = json_add_array(all, "warnings");
    for (size_t i = 0; (warning = ratemap_warning_at(map, i)); i++)
        json_object_array_add(warnings, json_object_new_string(warning));
    json_print(all);
}

static int validate(const struct arguments *arguments)
{
    ratemap *map = open_policy_file(arguments, RATEMAP_OPEN_VALIDATE_ONLY);

    if (!map)
        return EXIT_ERROR;
    print_warnings(map);
    if (arguments->options[OPTION_JSON])
        print_as_json(map);
    else
        print_as_text(map);

    bool fails = arguments->options[OPTION_STRICT] && ratemap_warning_at(map, 0);
    ratemap_close(map);
    return fails ? EXIT_ERROR : EXIT_OK;
}

const struct command validate_command = {
    .name = "validate",
    .synopsis = "-c FILE [--strict]",
    .summary = "validate a policy file and describe its policies",
    .details =
        "Validates the policy file, and describes each policy, its memory use and each route.\n"
        "Prints a warning for each likely mistake. Does not open or create a region.",
    .options = TAKES(OPTION_STRICT),
    .run = validate,
};
