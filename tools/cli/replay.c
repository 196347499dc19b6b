#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "arguments.h"
#include "event.h"
#include "json.h"
#include "policies.h"
#include "text.h"

#define SKIPS_NAMED 5

struct replay {
    ratemap *map;
    struct policy_list policies;
    bool has_fixed_policies;
    bool prints_decisions;

    const char *file_name;
    struct lines line;

    uint64_t allowed;
    uint64_t denied;
    uint64_t skipped;
};

__attribute__((format(printf, 2, 3))) static void skip(struct replay *replay, const char *format,
                                                       ...)
{
    char why[256];
    va_list arguments;

    if (++replay->skipped > SKIPS_NAMED)
        return;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    complain("%s:%" PRIu64 ": skipped: %s", replay->file_name, replay->line.number, why);
}

static void replay_event(struct replay *replay, const struct event *event)
{
    if (!replay->has_fixed_policies &&
        !policy_list_find(&replay->policies, replay->map, event->policy)) {
        skip(replay, "%s", replay->policies.fault);
        return;
    }

    ratemap_decision decision;
    size_t key_len = strlen(event->key);
    ratemap_request terms = {NULL,       event->key,     key_len, event->cost,
                             RATEMAP_AT, event->time_ns, {0}};
    int status = policy_list_check(&replay->policies, terms, &decision, NULL);
    if (status < 0) {
        skip(replay, "%s", ratemap_strerror(status));
        return;
    }

    ++*(status == RATEMAP_OK ? &replay->allowed : &replay->denied);
    if (replay->prints_decisions)
        json_print(json_for_decision(&decision, event->key, key_len));
}

static bool replay_file(struct replay *replay, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "re");
    if (!file)
        return complain("cannot read %s: %s", path, strerror(errno));

    replay->file_name = is_stdin ? "stdin" : path;
    replay->line = (struct lines){.file = file};
    while (lines_next(&replay->line)) {
        struct event event;
        const char *fault = event_parse(&replay->line, &event);
        if (fault)
            skip(replay, "%s", fault);
        else if (event.policy)
            replay_event(replay, &event);
    }

    bool ok = !ferror(file) || complain("cannot read %s: %s", replay->file_name, strerror(errno));
    if (!is_stdin)
        fclose(file);
    return ok;
}

static void print_summary(const struct replay *replay, bool as_json)
{
    uint64_t requests = replay->allowed + replay->denied;

    if (!as_json) {
        printf("%" PRIu64 " requests: %" PRIu64 " allowed, %" PRIu64 " denied; %" PRIu64
               " lines skipped\n",
               requests, replay->allowed, replay->denied, replay->skipped);
        return;
    }

    json_object *summary = json_object_new_object();
    json_add_count(summary, "requests", requests);
    json_add_count(summary, "allowed", replay->allowed);
    json_add_count(summary, "denied", replay->denied);
    json_add_count(summary, "skipped", replay->skipped);
    json_print(summary);
}

static bool replay_all(struct replay *replay, const struct arguments *arguments)
{
    const char *only = arguments->options[OPTION_POLICY];

    replay->has_fixed_policies = only != NULL;
    if (only && !policy_list_find(&replay->policies, replay->map, only))
        return complain("%s", replay->policies.fault);
    if (arguments->operand_count == 0 && !replay_file(replay, "-"))
        return false;
    for (int i = 0; i < arguments->operand_count; i++) {
        if (!replay_file(replay, arguments->operands[i]))
            return false;
    }

    if (replay->skipped > SKIPS_NAMED)
        complain("%" PRIu64 " more lines were skipped", replay->skipped - SKIPS_NAMED);
    if (!replay->prints_decisions)
        print_summary(replay, arguments->options[OPTION_JSON] != NULL);
    return replay->skipped == 0 || replay->allowed + replay->denied > 0;
}

static int replay(const struct arguments *arguments)
{
    struct replay state = {
        .map = open_config(arguments, RATEMAP_OPEN_PRIVATE),
        .prints_decisions = arguments->options[OPTION_DECISIONS] != NULL,
    };
    bool ok = state.map && replay_all(&state, arguments);

    ratemap_close(state.map);
    return ok ? EXIT_DONE : EXIT_ERROR;
}

const struct command replay_command = {
    .name = "replay",
    .synopsis = "-c FILE [EVENTS...] [--decisions] [--policy P]",
    .summary = "run recorded traffic through the policies",
    .details =
        "Runs lines of the form `SECONDS POLICY[,POLICY...] KEY [COST]` through a private\n"
        "region, in order and at their recorded Unix times. With no file, or -, reads standard\n"
        "input. Unreadable lines are skipped and counted, and the first few are named.",
    .options = TAKES(OPTION_DECISIONS) | TAKES(OPTION_POLICY),
    .operand_count = ANY_OPERANDS,
    .run = replay,
};
