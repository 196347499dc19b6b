/* The commands that find out why a request is denied: show, denials and explain. */
#include "operation.h"

static int show(const struct arguments *arguments)
{
    return run_as_command(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_show,
                          (struct operation){.key = text_of(arguments->operands[0])});
}

static int denials(const struct arguments *arguments)
{
    return run_as_command(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_denials,
                          (struct operation){.policy = arguments->options[OPTION_POLICY],
                                             .key = text_of(arguments->options[OPTION_KEY])});
}

static int explain(const struct arguments *arguments)
{
    return run_as_command(
        arguments, RATEMAP_OPEN_ATTACH_ONLY, run_explain,
        (struct operation){.method = arguments->operands[0], .target = arguments->operands[1]});
}

const struct command show_command = {
    .name = "show",
    .synopsis = "-c FILE KEY",
    .summary = "show a key's usage, records and denials in every policy",
    .details =
        "Shows the key's usage, next reset, override, credit, ban and recent denials in every\n"
        "policy. For an address, also shows the banned and allowed networks that contain it.\n"
        "A credential is found by its value, and is shown as a digest.",
    .operand_count = 1,
    .run = show,
};

const struct command denials_command = {
    .name = "denials",
    .synopsis = "-c FILE [--key KEY] [--policy P] [--since TIME] [--follow]",
    .summary = "list recent denials",
    .details =
        "Lists the denial log, oldest first, in local time. Repeated denials of a key are one\n"
        "entry. TIME is like 10:00, 15m, 2027-01-31 or 2027-01-31T10:00.",
    .options =
        TAKES(OPTION_KEY) | TAKES(OPTION_POLICY) | TAKES(OPTION_SINCE) | TAKES(OPTION_FOLLOW),
    .run = denials,
    .own_help = {OPTION_POLICY, "P", "list only the denials in policy P"},
};

const struct command explain_command = {
    .name = "explain",
    .synopsis = "-c FILE METHOD TARGET [--from ADDRESS] [-H 'Name: value']... [--data TEXT]",
    .summary = "show how the routes would treat an HTTP request",
    .details =
        "Shows the routes that match a request, their keys and the verdict. Charges nothing.\n"
        "--data is a form, or JSON if it starts with {, unless -H gives a Content-Type.\n"
        "Exits with 0 if the request would be admitted and 1 if it would be refused.",
    .options = TAKES(OPTION_FROM) | TAKES(OPTION_HEADER) | TAKES(OPTION_DATA),
    .operand_count = 2,
    .run = explain,
    .own_help = {OPTION_FROM, "ADDRESS", "the peer's address (default: 127.0.0.1)"},
};
