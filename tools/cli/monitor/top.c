#include "arguments.h"
#include "config.h"
#include "monitor/stats_json.h"
#include "monitor/top_layout.h"
#include "monitor/top_terminal.h"
#include "number.h"
#include "text.h"

#define INTERVAL_MIN_NS (50 * NS_PER_MS)
#define INTERVAL_MAX_NS (3600 * NS_PER_SECOND)

static json_object *json_for_history(const struct history *history)
{
    json_object *all = json_for_reading(&history->latest);
    json_object *policies = json_object_object_get(all, "policies");

    for (size_t i = 0; i < history->latest.count; i++) {
        json_object *one = json_object_object_get(policies, history->latest.policies[i].name);
        json_add_amount(one, "allowed_per_second", history->trends[i].allowed[0]);
        json_add_amount(one, "denied_per_second", history->trends[i].denied[0]);
        if (history->latest.policies[i].is_cluster) {
            json_add_amount(one, "fallback_per_second", history->trends[i].fallback);
            json_add_amount(one, "waited_per_second", history->trends[i].waited);
        }
    }
    if (history->latest.cluster_count > 0)
        json_add_amount(json_object_object_get(all, "redis"), "calls_per_second",
                        history->redis_calls);
    return all;
}

static int print_once(ratemap *map, int64_t interval_ns, bool as_json)
{
    struct history history = {0};
    int status = history_advance(&history, map);

    if (status == RATEMAP_OK) {
        pause_for(interval_ns);
        status = history_advance(&history, map);
    }
    if (status == RATEMAP_OK && as_json)
        json_print(json_for_history(&history));
    else if (status == RATEMAP_OK)
        frame_write(stdout, &history, (struct canvas){0});
    history_free(&history);
    return status;
}

static int top(const struct arguments *arguments)
{
    const char *interval = arguments->options[OPTION_INTERVAL];
    bool as_json = arguments->options[OPTION_JSON] != NULL;
    int64_t interval_ns = NS_PER_SECOND;

    if (interval && !(parse_seconds(interval, &interval_ns) && interval_ns >= INTERVAL_MIN_NS &&
                      interval_ns <= INTERVAL_MAX_NS)) {
        complain("--interval \"%.*s\" must be a number of seconds from 0.05 to 3600",
                 quoted_length(interval), interval);
        return EXIT_ERROR;
    }

    ratemap *map = open_config(arguments, RATEMAP_OPEN_ATTACH_ONLY);
    if (!map)
        return EXIT_ERROR;

    note_if_file_differs(map);
    int status = as_json ? SCREEN_UNAVAILABLE : screen_run(map, interval_ns);
    if (status == SCREEN_UNAVAILABLE)
        status = print_once(map, interval_ns, as_json);
    if (status < 0)
        complain("%s", ratemap_strerror(status));
    ratemap_close(map);
    return status < 0 ? EXIT_ERROR : EXIT_DONE;
}

const struct command top_command = {
    .name = "top",
    .synopsis = "-c FILE [--interval SECONDS]",
    .summary = "show live request rates and the most denied keys",
    .details =
        "Shows each policy's request rates and table usage, and the most denied keys. Press q\n"
        "to quit. Without a terminal, or with --json, measures one interval and prints once.",
    .options = TAKES(OPTION_INTERVAL),
    .run = top,
};
