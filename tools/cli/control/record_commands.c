/* The commands that set, clear, list and save overrides, credits and bans. */
#include "operation.h"

static int change(const struct arguments *arguments, operation_run *run, struct operation operation)
{
    bool clears = arguments->options[OPTION_CLEAR] || run == run_unban;

    return run_as_command(arguments, clears ? RATEMAP_OPEN_ATTACH_ONLY : RATEMAP_OPEN_KEEP_LIVE,
                          run, operation);
}

static struct operation on_policy_and_key(const struct arguments *arguments)
{
    return (struct operation){.policy = operand_at(arguments, 0),
                              .key = text_of(operand_at(arguments, 1)),
                              .amount = operand_at(arguments, 2)};
}

static struct operation on_key(const struct arguments *arguments)
{
    return (struct operation){.policy = arguments->options[OPTION_POLICY],
                              .key = text_of(operand_at(arguments, 0))};
}

static int override(const struct arguments *arguments)
{
    return change(arguments, run_override, on_policy_and_key(arguments));
}

static int overrides(const struct arguments *arguments)
{
    return run_as_command(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_overrides,
                          on_policy_and_key(arguments));
}

static int grant(const struct arguments *arguments)
{
    return change(arguments, run_grant, on_policy_and_key(arguments));
}

static int ban(const struct arguments *arguments)
{
    return change(arguments, run_ban, on_key(arguments));
}

static int unban(const struct arguments *arguments)
{
    return change(arguments, run_unban, on_key(arguments));
}

static int bans(const struct arguments *arguments)
{
    return run_as_command(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_bans, on_key(arguments));
}

static int allow(const struct arguments *arguments)
{
    return change(arguments, run_allow, on_key(arguments));
}

static int save(const struct arguments *arguments)
{
    return run_as_command(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_save,
                          (struct operation){.file = operand_at(arguments, 0)});
}

#define CREATES_HELP "Creates the region if it does not exist."

const struct command override_command = {
    .name = "override",
    .synopsis = "-c FILE POLICY (KEY (--limit LIMIT [--burst B] | --weight W | --unlimited | "
                "--clear) | --from FILE) [--for DURATION]",
    .summary = "give one key a limit or a weight of its own",
    .details =
        "Replaces the policy's limit for one key, which keeps its usage. Each line of FILE is\n"
        "KEY LIMIT or KEY unlimited, and either all lines are set or none is. An address\n"
        "stands for the key that routes count it under. In a fair-share policy a key has a\n"
        "weight instead of a limit.\n" CREATES_HELP,
    .options = TAKES(OPTION_LIMIT) | TAKES(OPTION_BURST) | TAKES(OPTION_WEIGHT) |
               TAKES(OPTION_FOR) | TAKES(OPTION_UNLIMITED) | TAKES(OPTION_CLEAR) |
               TAKES(OPTION_FROM),
    .operand_count = 1,
    .optional_operands = 1,
    .run = override,
};

const struct command overrides_command = {
    .name = "overrides",
    .synopsis = "-c FILE [POLICY]",
    .summary = "list the overrides and credits",
    .details = "Lists every override and credit, or those of one policy, with the time left.",
    .optional_operands = 1,
    .run = overrides,
};

const struct command grant_command = {
    .name = "grant",
    .synopsis = "-c FILE POLICY KEY (AMOUNT [--for DURATION] | --clear)",
    .summary = "give a key one-off credit",
    .details = "Adds credit, which the key spends after its regular allowance. By default it ends\n"
               "with the current window, or after a day if the policy has no fixed "
               "windows.\n" CREATES_HELP,
    .options = TAKES(OPTION_FOR) | TAKES(OPTION_CLEAR),
    .operand_count = 2,
    .optional_operands = 1,
    .run = grant,
    .own_help = {OPTION_FOR, "DURATION", "how long the credit lasts, such as 7d"},
};

const struct command ban_command = {
    .name = "ban",
    .synopsis = "-c FILE [--policy P] (KEY | --from FILE) [--for DURATION] [--reason TEXT] "
                "[--cluster]",
    .summary = "ban an address, a network or a policy's key",
    .details =
        "Denies every HTTP request from an address or a CIDR range. With --policy, denies a\n"
        "key in that policy instead. FILE has one of them on each line, and either all are\n"
        "banned or none is. " CREATES_HELP,
    .options = TAKES(OPTION_POLICY) | TAKES(OPTION_FOR) | TAKES(OPTION_REASON) |
               TAKES(OPTION_FROM) | TAKES(OPTION_CLUSTER),
    .optional_operands = 1,
    .run = ban,
    .own_help = {OPTION_POLICY, "P", "ban a key in policy P instead of an address"},
};

const struct command unban_command = {
    .name = "unban",
    .synopsis = "-c FILE [--policy P] KEY",
    .summary = "end the bans of an address, a network or a key",
    .details =
        "Ends the ban of an address or network, and the key's ban in every policy. Ending an\n"
        "automatic ban also clears the key's usage. KEY may be a digest from `bans`.",
    .options = TAKES(OPTION_POLICY),
    .operand_count = 1,
    .run = unban,
    .own_help = {OPTION_POLICY, "P", "end only the key's ban in policy P"},
};

const struct command bans_command = {
    .name = "bans",
    .synopsis = "-c FILE [--policy P]",
    .summary = "list the bans and allowed networks",
    .details = "Lists every ban and allowed network, with the time left, an automatic ban's step,\n"
               "and the reason. A credential is shown as a digest.",
    .options = TAKES(OPTION_POLICY),
    .run = bans,
    .own_help = {OPTION_POLICY, "P", "list only the bans in policy P"},
};

const struct command allow_command = {
    .name = "allow",
    .synopsis = "-c FILE (NETWORK | --from FILE) [--for DURATION] [--reason TEXT] [--cluster] "
                "[--clear]",
    .summary = "exempt a network from routes and bans",
    .details =
        "Exempts the HTTP requests of an address or a CIDR range from limits and bans. FILE\n"
        "has one on each line. " CREATES_HELP,
    .options = TAKES(OPTION_FOR) | TAKES(OPTION_CLEAR) | TAKES(OPTION_REASON) | TAKES(OPTION_FROM) |
               TAKES(OPTION_CLUSTER),
    .optional_operands = 1,
    .run = allow,
};

const struct command save_command = {
    .name = "save",
    .synopsis = "-c FILE [SNAPSHOT]",
    .summary = "write a snapshot of the live region",
    .details = "Writes usage, overrides, credits, bans and the denial log to SNAPSHOT, or to the\n"
               "policy file's `snapshot`, and replaces that file atomically. Checks continue.",
    .optional_operands = 1,
    .run = save,
};
