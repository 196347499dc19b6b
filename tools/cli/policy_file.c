#include "policy_file.h"

#include "output.h"

/* A warning gets no prefix, because editors look for "FILE:LINE: " at the line's start. */
void print_warning(const char *warning)
{
    fprintf(stderr, "%s\n", warning);
}

void print_warnings(const ratemap *map)
{
    const char *warning;

    for (size_t i = 0; (warning = ratemap_warning_at(map, i)); i++)
        print_warning(warning);
}

ratemap *open_policy_file(const struct arguments *arguments, uint64_t flags)
{
    ratemap_options options = {sizeof options, arguments->options[OPTION_CONFIG], NULL, flags};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);
    const char *change;

    if (!map)
        print_lib_error(&error);
    for (size_t i = 0; (change = ratemap_change_at(map, i)); i++)
        print_error("%s", change);
    return map;
}

void warn_if_file_differs(ratemap *map)
{
    if (ratemap_differs(map))
        print_error(
            "note: the policy file differs from the live policies, which were used instead; "
            "run `ratemap apply --dry-run` to see the differences");
}

static void log_change(const ratemap_change *change, void *count)
{
    ++*(size_t *)count;
    print_error("%s %s: %s", change->action, change->subject, change->summary);
}

static void log_warning(const char *warning, void *count)
{
    (void)count;
    print_warning(warning);
}

void reload_policy_file(ratemap *map, const char *policy_file)
{
    size_t count = 0;
    ratemap_error error;
    ratemap_apply_options options = {
        .size = sizeof options,
        .policy_file = policy_file,
        .report = log_change,
        .context = &count,
        .warn = log_warning,
    };

    if (ratemap_apply_with(map, &options, &error) == RATEMAP_OK)
        print_error("reloaded: %zu change%s", count, count == 1 ? "" : "s");
    else
        print_error("not reloaded: %s", error.message);
}
