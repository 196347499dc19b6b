/* The entry point of the `ratemap` command: selects a subcommand, or prints help. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "json.h"
#include "output.h"

static const struct command *const commands[] = {
    &validate_command,  &apply_command,   &check_command, &peek_command,
    &charge_command,    &refund_command,  &reset_command, &override_command,
    &overrides_command, &grant_command,   &ban_command,   &unban_command,
    &bans_command,      &allow_command,   &show_command,  &denials_command,
    &explain_command,   &stats_command,   &top_command,   &replay_command,
    &suggest_command,   &serve_command,   &sync_command,  &save_command,
    &verify_command,    &destroy_command, NULL,
};

static void print_overview(void)
{
    puts("usage: ratemap COMMAND -c FILE [ARGUMENTS]\n\n"
         "Rate limits shared between processes on one host, or between hosts through Redis.\n");
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-11s%s\n", (*command)->name, (*command)->summary);
    puts("\nExit status: 0 success or admitted, 1 denied, 2 error.\n"
         "Run `ratemap COMMAND --help` for details, or `ratemap --version` for the version.");
}

static void print_help(const struct command *command)
{
    printf("usage: ratemap %s %s\n\n%s\n\n", command->name, command->synopsis, command->details);
    print_options(command);
}

static void print_version(bool as_json)
{
    if (as_json) {
        json_object *object = json_object_new_object();
        json_add_text(object, "version", ratemap_version());
        json_print(object);
    } else {
        printf("ratemap %s\n", ratemap_version());
    }
}

static const struct command *find_command(const char *name)
{
    if (!name) {
        print_error("no command given; see `ratemap --help`");
        return NULL;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
    }
    print_error("unknown command \"%.*s\"; see `ratemap --help`", quoted_length(name), name);
    return NULL;
}

static int run(const struct arguments *arguments)
{
    if (arguments->options[OPTION_VERSION]) {
        print_version(arguments->options[OPTION_JSON] != NULL);
        return EXIT_OK;
    }
    if (arguments->options[OPTION_HELP] && !arguments->command) {
        print_overview();
        return EXIT_OK;
    }

    const struct command *command = find_command(arguments->command);
    if (command && arguments->options[OPTION_HELP]) {
        print_help(command);
        return EXIT_OK;
    }
    return command && arguments_validate(arguments, command) ? command->run(arguments) : EXIT_ERROR;
}

int main(int argc, char **argv)
{
    struct arguments arguments;
    int status = arguments_parse(&arguments, argc, argv) ? run(&arguments) : EXIT_ERROR;

    if (status != EXIT_ERROR && (fflush(stdout) != 0 || ferror(stdout))) {
        print_error("cannot write the output: %s", strerror(errno));
        return EXIT_ERROR;
    }
    return status;
}
