/* The commands that act on one key: check, peek, charge, refund and reset. */
#include "operation.h"

static int run_on_key(const struct arguments *arguments, uint64_t flags, operation_run *run)
{
    return run_as_command(arguments, flags, run,
                          (struct operation){.policy = arguments->operands[0],
                                             .key = text_of(arguments->operands[1])});
}

static int check(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_KEEP_LIVE, run_check);
}

static int peek(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_peek);
}

static int charge(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_KEEP_LIVE, run_charge);
}

static int refund(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_refund);
}

static int reset(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_ATTACH_ONLY, run_reset);
}

#define ADDRESS_HELP                                                                               \
    "\n\nAn IPv6 address that has no usage of its own stands for the key that routes count it\n"   \
    "under, such as its /64."

const struct command check_command = {
    .name = "check",
    .synopsis = "-c FILE POLICY[,POLICY...] KEY [--cost C] [--wait]",
    .summary = "check one request, and charge it if admitted",
    .details =
        "Checks one request. With several policies, either all are charged or none is. Sleeps\n"
        "for the delay of a leaky bucket. Exits with 0 if admitted and 1 if denied. Creates\n"
        "the region if it does not exist.",
    .options = TAKES(OPTION_COST) | TAKES(OPTION_WAIT),
    .operand_count = 2,
    .run = check,
};

const struct command peek_command = {
    .name = "peek",
    .synopsis = "-c FILE POLICY KEY [--cost C]",
    .summary = "show a key's remaining quota without charging it",
    .details =
        "Shows a key's remaining quota without charging it. Exits with 0 if a check would be\n"
        "admitted and 1 if it would be denied." ADDRESS_HELP,
    .options = TAKES(OPTION_COST),
    .operand_count = 2,
    .run = peek,
};

const struct command charge_command = {
    .name = "charge",
    .synopsis = "-c FILE POLICY KEY [--cost C]",
    .summary = "charge a key even if that exceeds its limit",
    .details =
        "Charges a key even if that puts it in debt. Exits with 1 only if the table is full\n"
        "and `when_full` is deny. Creates the region if it does not exist.",
    .options = TAKES(OPTION_COST),
    .operand_count = 2,
    .run = charge,
};

const struct command refund_command = {
    .name = "refund",
    .synopsis = "-c FILE POLICY KEY [--cost C]",
    .summary = "refund a key's most recent charges",
    .details = "Refunds up to C of the key's unexpired charges, and prints the amount returned.\n"
               "Usage never goes below zero." ADDRESS_HELP,
    .options = TAKES(OPTION_COST),
    .operand_count = 2,
    .run = refund,
};

const struct command reset_command = {
    .name = "reset",
    .synopsis = "-c FILE POLICY KEY",
    .summary = "clear a key's usage and end its ban",
    .details = "Clears a key's usage under one policy, and ends its ban in that policy. For an\n"
               "IPv6 address, also clears the key that routes count it under, such as its /64.",
    .operand_count = 2,
    .run = reset,
};
