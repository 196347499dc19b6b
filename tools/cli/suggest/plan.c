#include "suggest/plan.h"

#include <ctype.h>

#include "output.h"
#include "replay/text.h"

#define NAME_BYTES_MAX 32

static bool is_taken(const struct plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->route_count; i++) {
        if (strcmp(plan->routes[i].name, name) == 0 ||
            strcmp(plan->routes[i].policy->name, name) == 0)
            return true;
    }
    return false;
}

/* "wp-login.php" gives "wp-login". The two fixed names are kept for their roles. */
static void choose_name(const struct plan *plan, ratemap_text segment, enum policy_role role,
                        char name[RATEMAP_NAME_MAX + 1])
{
    size_t length = 0;

    for (size_t i = 0; i < segment.length && length < NAME_BYTES_MAX; i++) {
        char byte = segment.start[i];
        if (byte == '%' || (byte == '.' && length > 0))
            break;
        if (is_letter(byte) || is_digit(byte) || (byte == '-' && length > 0))
            name[length++] = (char)tolower((unsigned char)byte);
    }
    name[length] = '\0';
    if (length == 0 || (role != FOR_THE_REST && strcmp(name, "site") == 0) ||
        (role != FOR_ASSETS && strcmp(name, "assets") == 0))
        length += (size_t)snprintf(name + length, sizeof "-path", "%spath", length ? "-" : "");
    for (unsigned number = 2; is_taken(plan, name); number++)
        snprintf(name + length, RATEMAP_NAME_MAX + 1 - length, "-%u", number);
}

struct planned_route *plan_add_route(struct plan *plan, ratemap_text segment, enum policy_role role,
                                     struct planned_policy *policy)
{
    struct planned_route *route = &plan->routes[plan->route_count];

    choose_name(plan, segment, role, route->name);
    if (!policy) {
        struct planned_policy *added = &plan->policies[plan->policy_count++];

        *added = (struct planned_policy){.role = role, .limit = 1, .keys = 1};
        snprintf(added->name, sizeof added->name, "%s",
                 role == FOR_ASSETS ? "assets" : route->name);
        policy = added;
    }
    route->policy = policy;
    plan->route_count++;
    return route;
}

ratemap *plan_open(const char *text, uint64_t flags)
{
    ratemap_options options = {.size = sizeof options, .policy_text = text, .flags = flags};
    ratemap_error error = {RATEMAP_ERR_MEMORY, "out of memory"};
    ratemap *map = text ? ratemap_open_with(&options, &error) : NULL;

    if (map && !ratemap_warning_at(map, 0))
        return map;
    print_error("cannot make a policy file: %s", map ? ratemap_warning_at(map, 0) : error.message);
    ratemap_close(map);
    return NULL;
}
