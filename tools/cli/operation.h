/* An operation reads or changes what a region holds about keys. A command and the admin listener
 * run the same function, so they accept the same values and give the same JSON. */
#pragma once

#include "arguments.h"
#include "json.h"
#include "text_of.h"

/* Each input is NULL if it is absent. */
struct operation {
    ratemap *map;
    struct arguments arguments; /* only its options and headers are read */
    const char *policy, *amount, *method, *target, *file, *permit;
    ratemap_text key; /* any bytes, with a NUL after them */

    json_object *notes;  /* an array that collects the notes; without one they go to stderr */
    json_object *result; /* with --json; otherwise the operation prints text */
    bool is_denied;
    bool has_noted_fallback;
    ratemap_error error;
};

/* Returns false after setting `error`. */
typedef bool operation_run(struct operation *operation);

/* key_usage.c */
operation_run run_check, run_peek, run_charge, run_refund, run_reset;
/* permit_token.c */
operation_run run_release;
/* record_changes.c */
operation_run run_override, run_grant, run_ban, run_unban, run_allow, run_save;
/* record_tables.c */
operation_run run_overrides, run_bans;
/* denials.c, show.c and explain.c */
operation_run run_denials, run_show, run_explain;

static inline const char *option_of(const struct operation *operation, enum option_id option)
{
    return operation->arguments.options[option];
}

static inline bool wants_json(const struct operation *operation)
{
    return option_of(operation, OPTION_JSON) != NULL;
}

/* Creates `result` as an empty object, and returns it. */
json_object *operation_result(struct operation *operation);

/* The first always returns false. The second fails if the library's `status` is an error. */
__attribute__((format(printf, 3, 4))) bool operation_fail(struct operation *operation, int code,
                                                          const char *format, ...);
bool operation_check(struct operation *operation, int status);

/* Tells the user that an operation which succeeds may not do what they expect. */
__attribute__((format(printf, 2, 3))) void operation_note(struct operation *operation,
                                                          const char *format, ...);

/* Notes once why `on_unreachable` made a decision, if it did. */
void operation_note_fallback(struct operation *operation, const ratemap_decision *decision);

struct policy_list;

/* Both look up `policy`. The second accepts only one name, and gives NULL if there is none. */
bool operation_find_policies(struct operation *operation, struct policy_list *list);
bool operation_find_policy(struct operation *operation, ratemap_policy **policy);

/* Returns the key under which routes count `key` if that is an address, and otherwise `key`. */
ratemap_text routed_key(const ratemap *map, ratemap_text key,
                        char buffer[RATEMAP_ADDRESS_KEY_SIZE]);

/* Whether a key has usage or a record. */
bool key_is_in_use(const ratemap_key_info *info);

bool text_equals(ratemap_text a, ratemap_text b);

/* Runs an operation as a command, on the region that `open_flags` opens. Returns the exit status.
 */
int run_as_command(const struct arguments *arguments, uint64_t open_flags, operation_run *run,
                   struct operation operation);
