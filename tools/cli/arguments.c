#include "arguments.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "number.h"
#include "output.h"

#define COMMON_OPTIONS (TAKES(OPTION_CONFIG) | TAKES(OPTION_JSON) | TAKES(OPTION_HELP))

static_assert(OPTION_COUNT <= 64, "a command's options are the bits of one word");

/* getopt_long's return values for an operand and for the first long option. */
enum { GETOPT_OPERAND = 1, GETOPT_FIRST_LONG = 256 };

static const struct {
    char letter;
    const char *name;
    const char *value;
    const char *help;
} options[OPTION_COUNT] = {
    [OPTION_CONFIG] = {'c', "config", "FILE",
                       "policy file or ratemap://NAME (default: $RATEMAP_CONFIG)"},
    [OPTION_JSON] = {0, "json", NULL, "print JSON"},
    [OPTION_HELP] = {'h', "help", NULL, "print this help"},
    [OPTION_VERSION] = {0, "version", NULL, "print the version"},
    [OPTION_COST] = {0, "cost", "C", "cost of the request (default: 1)"},
    [OPTION_DECISIONS] = {0, "decisions", NULL, "print each decision as a line of JSON"},
    [OPTION_POLICY] = {0, "policy", "P", "use policy P instead of the routes"},
    [OPTION_LOG_FORMAT] = {0, "log-format", "FORMAT", "an nginx log_format or Apache LogFormat"},
    [OPTION_HTML] = {0, "html", "FILE", "also write an HTML report with charts"},
    [OPTION_LISTEN] = {0, "listen", "ADDRESS", "ADDR:PORT or unix:PATH (default: 127.0.0.1:8080)"},
    [OPTION_ADMIN] = {0, "admin", "ADDRESS", "also listen here for calls that change or list keys"},
    [OPTION_ENVOY] = {0, "envoy", "ADDRESS", "also listen here as Envoy's rate limit service"},
    [OPTION_WORKERS] = {0, "workers", "N", "worker processes (default: one per CPU)"},
    [OPTION_IDLE_TIMEOUT] = {0, "idle-timeout", "SECONDS", "close idle connections (default: 30)"},
    [OPTION_WAIT] = {0, "wait", NULL, "if denied, sleep until admitted"},
    [OPTION_STRICT] = {0, "strict", NULL, "exit with 2 if there is a warning"},
    [OPTION_DRY_RUN] = {0, "dry-run", NULL, "print the changes without applying them"},
    [OPTION_YES] = {0, "yes", NULL, "do not ask before removing a policy that has live keys"},
    [OPTION_PROMETHEUS] = {0, "prometheus", NULL, "print in the Prometheus text format"},
    [OPTION_INTERVAL] = {0, "interval", "SECONDS", "refresh interval (default: 1)"},
    [OPTION_LIMIT] = {0, "limit", "LIMIT", "the key's limit, such as 50000/month"},
    [OPTION_BURST] = {0, "burst", "B", "the key's burst"},
    [OPTION_WEIGHT] = {0, "weight", "W", "the key's weight in a fair-share policy"},
    [OPTION_UNLIMITED] = {0, "unlimited", NULL, "admit all the key's requests"},
    [OPTION_FOR] = {0, "for", "DURATION", "how long it lasts, such as 7d (default: no end)"},
    [OPTION_REASON] = {0, "reason", "TEXT", "a note that listings show"},
    [OPTION_CLEAR] = {0, "clear", NULL, "remove it"},
    [OPTION_FROM] = {0, "from", "FILE", "read the entries from FILE, or from stdin if it is -"},
    [OPTION_CLUSTER] = {0, "cluster", NULL, "send it to every host through Redis"},
    [OPTION_KEY] = {0, "key", "KEY", "list only the denials of KEY, which may be a digest"},
    [OPTION_SINCE] = {0, "since", "TIME", "list only the denials from TIME on"},
    [OPTION_FOLLOW] = {0, "follow", NULL, "keep printing entries as they appear or change"},
    [OPTION_HEADER] = {'H', "header", "HEADER", "a request header, as 'Name: value'; repeatable"},
    [OPTION_DATA] = {0, "data", "TEXT", "the request's body, for form: and json: keys"},
};

static int option_from_getopt(int code)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (code == GETOPT_FIRST_LONG + id || code == options[id].letter)
            return id;
    }
    return -1;
}

static bool set_option(struct arguments *arguments, int id, const char *value)
{
    /* Otherwise a second list would silently replace the first. */
    if (id == OPTION_FROM && arguments->options[id])
        return print_error("--from may be given only once");
    if (id == OPTION_HEADER && arguments->header_count == HEADERS_MAX)
        return print_error("at most %d headers can be given", HEADERS_MAX);
    if (id == OPTION_HEADER)
        arguments->headers[arguments->header_count++] = value;
    arguments->options[id] = value;
    return true;
}

bool arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    struct option table[OPTION_COUNT + 1] = {0};
    for (int id = 0; id < OPTION_COUNT; id++)
        table[id] = (struct option){options[id].name, options[id].value != NULL, NULL,
                                    GETOPT_FIRST_LONG + id};

    /* Operands are collected at the front of argv, overwriting arguments already parsed. */
    char **words = argv + 1;
    int count = 0;

    *arguments = (struct arguments){.options[OPTION_CONFIG] = getenv("RATEMAP_CONFIG")};
    for (int at = optind, code; (code = getopt_long(argc, argv, "-:c:hH:", table, NULL)) != -1;
         at = optind) {
        int id = option_from_getopt(code);
        if (code == GETOPT_OPERAND)
            words[count++] = optarg;
        else if (code == ':')
            return print_error("option %s requires a value", argv[at]);
        else if (id < 0)
            return print_error(
                "unknown option %s; see --help, or put -- before a key that starts with -",
                argv[at]);
        else if (!set_option(arguments, id, options[id].value ? optarg : ""))
            return false;
    }
    while (optind < argc)
        words[count++] = argv[optind++];

    if (count > 0) {
        arguments->command = words[0];
        arguments->operands = words + 1;
        arguments->operand_count = count - 1;
    }
    return true;
}

bool arguments_validate(const struct arguments *arguments, const struct command *command)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (arguments->options[id] && !((command->options | COMMON_OPTIONS) & TAKES(id)))
            return print_error("%s does not accept --%s; see `ratemap %s --help`", command->name,
                               options[id].name, command->name);
    }
    if (command->operand_count != ANY_OPERANDS &&
        (arguments->operand_count < command->operand_count ||
         arguments->operand_count > command->operand_count + command->optional_operands))
        return print_error("usage: ratemap %s %s", command->name, command->synopsis);
    if (!command->needs_no_policy_file &&
        (!arguments->options[OPTION_CONFIG] || !*arguments->options[OPTION_CONFIG]))
        return print_error("no policy file given; use -c FILE or set RATEMAP_CONFIG");
    return true;
}

void print_options(const struct command *command)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!((command->options | COMMON_OPTIONS) & TAKES(id)))
            continue;

        bool is_own = command->own_help.help && (int)command->own_help.option == id;
        const char *value = is_own ? command->own_help.value : options[id].value;
        const char *help = is_own ? command->own_help.help : options[id].help;
        char form[64];

        snprintf(form, sizeof form, "--%s %s", options[id].name, value ? value : "");
        if (options[id].letter)
            printf("  -%c, %-24s%s\n", options[id].letter, form, help);
        else
            printf("      %-24s%s\n", form, help);
    }
}

const char *option_name(enum option_id option)
{
    return options[option].name;
}

enum option_id option_named(const char *name)
{
    enum option_id option = 0;

    while (option < OPTION_COUNT && strcmp(options[option].name, name) != 0)
        option++;
    return option;
}

bool option_is_flag(enum option_id option)
{
    return option < OPTION_COUNT && !options[option].value;
}

const char *operand_at(const struct arguments *arguments, int index)
{
    return index < arguments->operand_count ? arguments->operands[index] : NULL;
}

bool option_number(const struct arguments *arguments, enum option_id option, int max, int *number)
{
    const char *text = arguments->options[option];

    if (text && !parse_positive_integer(text, max, number))
        return print_error("--%s \"%s\" " POSITIVE_INTEGER_RULE, options[option].name, text, max);
    return true;
}
