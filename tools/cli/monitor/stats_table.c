#include "monitor/stats_table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "metrics/latency.h"
#include "metrics/policy_metrics.h"

#define LATENCY_WIDTH      7
#define CALL_LATENCY_WIDTH 9

struct layout {
    const struct figure *figures;
    int name_width;
    int widths[FIGURES_MAX];
};

static int widest(int width, const char *text)
{
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

static struct layout lay_out(const struct reading *reading, const struct figure *figures)
{
    struct layout layout = {figures, .name_width = widest(0, "POLICY")};

    for (size_t column = 0; figures[column].name; column++)
        layout.widths[column] = widest(0, figures[column].name);
    for (size_t i = 0; i < reading->count; i++) {
        const struct policy_reading *policy = &reading->policies[i];
        layout.name_width = widest(layout.name_width, policy->name);
        for (size_t column = 0; figures[column].name; column++)
            layout.widths[column] =
                widest(layout.widths[column], figure_text(&figures[column], &policy->stats).text);
    }
    return layout;
}

static void start_heading(const struct layout *layout)
{
    printf("%-*s", layout->name_width, "POLICY");
    for (size_t column = 0; layout->figures[column].name; column++) {
        const char *name = layout->figures[column].name;
        printf("  %*s", layout->widths[column] - (int)strlen(name), "");
        for (const char *letter = name; *letter; letter++)
            putchar(toupper(*letter));
    }
}

static void start_row(const struct layout *layout, const struct policy_reading *policy)
{
    printf("%-*s", layout->name_width, policy->name);
    for (size_t column = 0; layout->figures[column].name; column++)
        printf("  %*s", layout->widths[column],
               figure_text(&layout->figures[column], &policy->stats).text);
}

static void end_heading_with_latency(int width)
{
    printf("  %*s  %*s\n", width, "P50_NS", width, "P99_NS");
}

static void end_row_with_latency(int width, struct latency latency)
{
    if (latency_samples(latency) == 0)
        printf("  %*s  %*s\n", width, "-", width, "-");
    else
        printf("  %*" PRId64 "  %*" PRId64 "\n", width, latency_percentile_ns(latency, 50), width,
               latency_percentile_ns(latency, 99));
}

static void print_policies(const struct reading *reading)
{
    struct layout layout = lay_out(reading, common_figures);

    start_heading(&layout);
    end_heading_with_latency(LATENCY_WIDTH);
    for (size_t i = 0; i < reading->count; i++) {
        start_row(&layout, &reading->policies[i]);
        end_row_with_latency(LATENCY_WIDTH, latency_of_checks(&reading->policies[i].stats));
    }
}

static void print_leases(const struct reading *reading)
{
    struct layout layout = lay_out(reading, cluster_figures);

    start_heading(&layout);
    puts("  MEAN_LEASE");
    for (size_t i = 0; i < reading->count; i++) {
        if (!reading->policies[i].is_cluster)
            continue;
        start_row(&layout, &reading->policies[i]);
        printf("  %10.1f\n", mean_lease(&reading->policies[i].stats));
    }
}

static void print_redis(const ratemap_sync_stats *sync)
{
    printf("%-6s  %-9s  %12s  %8s  %10s", "SYNCER", "REACHABLE", "REDIS_CALLS", "ERRORS",
           "RECONNECTS");
    end_heading_with_latency(CALL_LATENCY_WIDTH);
    printf("%-6s  %-9s  %12" PRIu64 "  %8" PRIu64 "  %10" PRIu64, sync->has_syncer ? "yes" : "no",
           sync->is_reachable ? "yes" : "no", sync->calls, sync->errors, sync->reconnects);
    end_row_with_latency(CALL_LATENCY_WIDTH, latency_of_calls(sync));
}

static void print_routes(const struct reading *reading)
{
    int width = widest(0, "ROUTE");

    for (size_t i = 0; i < reading->route_count; i++)
        width = widest(width, reading->routes[i].name);
    printf("\n%-*s  %12s  %12s\n", width, "ROUTE", "ALLOWED", "DENIED");
    for (size_t i = 0; i < reading->route_count; i++) {
        const struct route_reading *route = &reading->routes[i];
        printf("%-*s  %12" PRIu64 "  %12" PRIu64 "\n", width, route->name, route->info.allowed,
               route->info.denied);
    }
}

void print_tables(const struct reading *reading)
{
    print_policies(reading);
    if (reading->route_count > 0)
        print_routes(reading);
    if (reading->cluster_count == 0)
        return;
    putchar('\n');
    print_leases(reading);
    putchar('\n');
    print_redis(&reading->sync);
}
