/* `ratemap apply`: reconfigures the live region and lists the changes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "arguments.h"
#include "json.h"
#include "output.h"
#include "policy_file.h"

struct changes {
    size_t count;
    json_object *list; /* this and the next: NULL unless the output is JSON */
    json_object *warnings;
};

static void report_warning(const char *warning, void *context)
{
    struct changes *changes = context;

    print_warning(warning);
    if (changes->warnings)
        json_object_array_add(changes->warnings, json_object_new_string(warning));
}

static bool ask_about_removal(const char *policy, uint64_t live_keys, void *context)
{
    char *line = NULL;

    (void)context;
    fprintf(stderr,
            "Policy %s has %" PRIu64
            " live key%s, but is not in the file. Remove it and lose its counts? [y/N] ",
            policy, live_keys, live_keys == 1 ? "" : "s");

    const char *answer = getline(&line, &(size_t){0}, stdin) > 0 ? strtok(line, " \t\r\n") : NULL;
    bool is_yes = answer && (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0);
    free(line);
    return is_yes;
}

static bool may_ask(const struct arguments *arguments)
{
    return !arguments->options[OPTION_YES] && !arguments->options[OPTION_JSON] &&
           isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

static void report_change(const ratemap_change *change, void *context)
{
    struct changes *changes = context;

    changes->count++;
    if (changes->list) {
        json_object *object = json_append_object(changes->list);
        json_add_text(object, "action", change->action);
        json_add_text(object, "policy", change->policy);
        json_add_text(object, "route", change->route);
        if (change->descriptor)
            json_add_text(object, "descriptor", change->descriptor);
        json_add_text(object, "summary", change->summary);
        json_add_text(object, "usage", change->usage[0] ? change->usage : NULL);
        return;
    }
    printf("%s %s: %s\n", change->action, change->subject, change->summary);
    if (change->usage[0])
        printf("    %s\n", change->usage);
}

static void print_summary(const struct changes *changes, bool is_dry_run)
{
    if (changes->list) {
        json_object *object = json_object_new_object();
        json_add_flag(object, "dry_run", is_dry_run);
        json_object_object_add(object, "changes", json_object_get(changes->list));
        json_object_object_add(object, "warnings", json_object_get(changes->warnings));
        json_print(object);
    } else if (changes->count == 0) {
        puts("no changes: the region matches the file");
    } else if (is_dry_run) {
        puts("dry run: nothing was changed");
    }
}

static int apply(const struct arguments *arguments)
{
    bool is_dry_run = arguments->options[OPTION_DRY_RUN] != NULL;
    struct changes changes = {0};

    if (arguments->options[OPTION_JSON])
        changes = (struct changes){0, json_object_new_array(), json_object_new_array()};

    ratemap_apply_options options = {
        .size = sizeof options,
        .policy_file = arguments->options[OPTION_CONFIG],
        .flags = is_dry_run ? RATEMAP_APPLY_DRY_RUN : 0,
        .report = report_change,
        .context = &changes,
        .warn = report_warning,
        .confirm_removal = may_ask(arguments) ? ask_about_removal : NULL,
    };
    ratemap_error error;
    bool ok = ratemap_apply_with(NULL, &options, &error) == RATEMAP_OK || print_lib_error(&error);

    if (ok)
        print_summary(&changes, is_dry_run);
    json_object_put(changes.list);
    json_object_put(changes.warnings);
    return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command apply_command = {
    .name = "apply",
    .synopsis = "-c FILE [--dry-run] [--yes]",
    .summary = "apply the policy file to the live region",
    .details =
        "Adds, changes and removes policies and routes without interrupting checks, and prints\n"
        "the changes. Each key keeps its usage. If the file is invalid or memory is short,\n"
        "nothing changes. Creates the region if it does not exist. On a terminal, asks before it\n"
        "removes a policy that has live keys.",
    .options = TAKES(OPTION_DRY_RUN) | TAKES(OPTION_YES),
    .run = apply,
};
