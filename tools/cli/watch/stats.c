#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "arguments.h"
#include "text.h"
#include "watch/export.h"

static int widest(int width, size_t length)
{
    return (int)length > width ? (int)length : width;
}

static int column_width(const struct reading *reading, const struct figure *figure)
{
    int width = (int)strlen(figure->name);

    for (size_t i = 0; i < reading->count; i++) {
        uint64_t value = figure_value(figure, &reading->policies[i].stats);
        width = widest(width, (size_t)snprintf(NULL, 0, "%" PRIu64, value));
    }
    return width;
}

/* The bound of the bucket that holds this share of the samples. */
static void print_latency(const ratemap_stats *stats, uint64_t percent)
{
    uint64_t samples = latency_samples(stats), seen = stats->latency[0];
    size_t bucket = 0;

    while (bucket + 1 < RATEMAP_LATENCY_BUCKETS && seen * 100 < samples * percent)
        seen += stats->latency[++bucket];
    if (samples == 0)
        printf("  %7s", "-");
    else
        printf("  %7" PRId64, latency_bound_ns(bucket));
}

static void print_table(const struct reading *reading)
{
    int name_width = (int)strlen("POLICY"), widths[FIGURE_COUNT];

    for (size_t i = 0; i < reading->count; i++)
        name_width = widest(name_width, strlen(reading->policies[i].name));
    printf("%-*s", name_width, "POLICY");
    for (size_t column = 0; column < FIGURE_COUNT; column++) {
        widths[column] = column_width(reading, &figures[column]);
        printf("  %*s", widths[column] - (int)strlen(figures[column].name), "");
        for (const char *letter = figures[column].name; *letter; letter++)
            putchar(toupper(*letter));
    }
    printf("  %7s  %7s\n", "P50_NS", "P99_NS");

    for (size_t i = 0; i < reading->count; i++) {
        const ratemap_stats *stats = &reading->policies[i].stats;
        printf("%-*s", name_width, reading->policies[i].name);
        for (size_t column = 0; column < FIGURE_COUNT; column++)
            printf("  %*" PRIu64, widths[column], figure_value(&figures[column], stats));
        print_latency(stats, 50);
        print_latency(stats, 99);
        putchar('\n');
    }
}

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
        print_table(&reading);
    reading_free(&reading);
    return status == RATEMAP_OK;
}

static int stats(const struct arguments *arguments)
{
    if (arguments->options[OPTION_JSON] && arguments->options[OPTION_PROMETHEUS]) {
        complain("give --json or --prometheus, not both");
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
    .details = "Prints what all the region's users have counted since each policy was added, its\n"
               "live keys, and how long a check takes.",
    .options = TAKES(OPTION_PROMETHEUS),
    .run = stats,
};
