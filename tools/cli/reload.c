#include "reload.h"

#include "output.h"

static void log_change(const ratemap_change *change, void *count)
{
    ++*(size_t *)count;
    if (change->route)
        print_error("%s route %s: %s", change->action, change->route, change->summary);
    else
        print_error("%s %s: %s", change->action, change->policy ? change->policy : "settings",
                    change->summary);
}

void reload(ratemap *map, const char *policy_file)
{
    size_t count = 0;
    ratemap_error error;
    ratemap_apply_options options = {
        .size = sizeof options,
        .policy_file = policy_file,
        .report = log_change,
        .context = &count,
    };

    if (ratemap_apply_with(map, &options, &error) == RATEMAP_OK)
        print_error("reloaded: %zu change%s", count, count == 1 ? "" : "s");
    else
        print_error("not reloaded: %s", error.message);
}
