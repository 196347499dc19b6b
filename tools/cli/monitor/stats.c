#include "arguments.h"
#include "config.h"
#include "metrics/prometheus.h"
#include "monitor/stats_json.h"
#include "monitor/stats_table.h"
#include "text.h"

static bool print_stats(ratemap *map, const struct arguments *arguments)
{
    struct reading reading;
    int status = reading_take(&reading, map);

    if (status < 0)
        complain("%s", ratemap_strerror(status));
    else if (arguments->options[OPTION_JSON])
        json_print(json_for_reading(&reading));
    else if (arguments->options[OPTION_PROMETHEUS])
        write_prometheus(stdout, &reading);
    else
        print_tables(&reading);
    reading_free(&reading);
    return status == RATEMAP_OK;
}

static int stats(const struct arguments *arguments)
{
    if (arguments->options[OPTION_JSON] && arguments->options[OPTION_PROMETHEUS]) {
        complain("use either --json or --prometheus, not both");
        return EXIT_ERROR;
    }

    ratemap *map = open_config(arguments, RATEMAP_OPEN_ATTACH_ONLY);
    bool ok = map && print_stats(map, arguments);
    if (ok)
        note_if_file_differs(map);
    ratemap_close(map);
    return ok ? EXIT_DONE : EXIT_ERROR;
}

const struct command stats_command = {
    .name = "stats",
    .synopsis = "-c FILE [--prometheus]",
    .summary = "print each policy's counters",
    .details =
        "Prints each policy's counters since it was added, summed over all processes, with its\n"
        "live keys and check latency. Cluster policies also show lease and Redis statistics.",
    .options = TAKES(OPTION_PROMETHEUS),
    .run = stats,
};
