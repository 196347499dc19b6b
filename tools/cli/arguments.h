/* Command-line parsing, and the definition of a subcommand. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    EXIT_OK = 0,
    EXIT_DENIED = 1,
    EXIT_ERROR = 2,
};

enum option_id {
    OPTION_CONFIG,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COST,
    OPTION_DECISIONS,
    OPTION_POLICY,
    OPTION_LOG_FORMAT,
    OPTION_HTML,
    OPTION_LISTEN,
    OPTION_ADMIN,
    OPTION_ENVOY,
    OPTION_WORKERS,
    OPTION_IDLE_TIMEOUT,
    OPTION_WAIT,
    OPTION_STRICT,
    OPTION_DRY_RUN,
    OPTION_YES,
    OPTION_PROMETHEUS,
    OPTION_INTERVAL,
    OPTION_LIMIT,
    OPTION_BURST,
    OPTION_WEIGHT,
    OPTION_UNLIMITED,
    OPTION_FOR,
    OPTION_REASON,
    OPTION_CLEAR,
    OPTION_FROM,
    OPTION_CLUSTER,
    OPTION_KEY,
    OPTION_SINCE,
    OPTION_FOLLOW,
    OPTION_HEADER,
    OPTION_DATA,
    OPTION_COUNT,
};

#define TAKES(option) (UINT64_C(1) << (option))

#define HEADERS_MAX 64

struct arguments {
    const char *options[OPTION_COUNT]; /* NULL if absent; "" for a flag that is present */
    const char *command;
    char **operands;
    int operand_count;
    const char *headers[HEADERS_MAX]; /* every value of --header */
    size_t header_count;
};

#define ANY_OPERANDS (-1)

struct command {
    const char *name;
    const char *synopsis; /* the usage line, after the name */
    const char *summary;
    const char *details;
    uint64_t options; /* TAKES() bits, in addition to the common options */
    int operand_count;
    int optional_operands; /* how many more it accepts */
    bool needs_no_policy_file;
    int (*run)(const struct arguments *);

    /* For an option that has a meaning of its own in this command. */
    struct {
        enum option_id option;
        const char *value, *help;
    } own_help;
};

extern const struct command validate_command, check_command, peek_command, charge_command,
    refund_command, reset_command, apply_command, stats_command, top_command, replay_command,
    serve_command, sync_command, verify_command, destroy_command, override_command,
    overrides_command, grant_command, ban_command, unban_command, bans_command, allow_command,
    show_command, denials_command, explain_command, save_command, suggest_command;

/* Functions that return bool print an error on stderr when they fail. */

/* Reorders `argv`. */
bool arguments_parse(struct arguments *arguments, int argc, char **argv);
bool arguments_validate(const struct arguments *arguments, const struct command *command);
void print_options(const struct command *command);

/* A name has no dashes. An unknown one gives OPTION_COUNT. */
const char *option_name(enum option_id option);
enum option_id option_named(const char *name);
bool option_is_flag(enum option_id option);

/* Returns NULL past the last operand. */
const char *operand_at(const struct arguments *arguments, int index);

/* Parses a positive integer option. `number` is unchanged if the option is absent. */
bool option_number(const struct arguments *arguments, enum option_id option, int max, int *number);
