/* `ratemap stats`: prints the region's statistics as tables, JSON or Prometheus metrics. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "metrics/http_metrics.h"
#include "metrics/latency.h"
#include "metrics/policy_metrics.h"
#include "metrics/prometheus.h"
#include "metrics/region_metrics.h"
#include "monitor/stats_json.h"
#include "output.h"
#include "policy_file.h"

#define LATENCY_WIDTH      7
#define CALL_LATENCY_WIDTH 9

struct columns {
    const struct metric *metrics;
    int name_width;
    int widths[METRICS_MAX];
};

static struct columns measure_columns(const struct snapshot *snapshot, const struct metric *metrics)
{
    struct columns columns = {metrics, .name_width = widen_column(0, "POLICY")};

    for (size_t column = 0; metrics[column].name; column++)
        columns.widths[column] = widen_column(0, metrics[column].name);
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        columns.name_width = widen_column(columns.name_width, policy->name);
        for (size_t column = 0; metrics[column].name; column++)
            columns.widths[column] =
                widen_column(columns.widths[column], metric_text(&metrics[column], policy).text);
    }
    return columns;
}

static void start_heading(const struct columns *columns)
{
    printf("%-*s", columns->name_width, "POLICY");
    for (size_t column = 0; columns->metrics[column].name; column++) {
        const char *name = columns->metrics[column].name;
        printf("  %*s", columns->widths[column] - (int)strlen(name), "");
        for (const char *letter = name; *letter; letter++)
            putchar(toupper(*letter));
    }
}

static void start_row(const struct columns *columns, const struct policy_snapshot *policy)
{
    printf("%-*s", columns->name_width, policy->name);
    for (size_t column = 0; columns->metrics[column].name; column++)
        printf("  %*s", columns->widths[column],
               metric_text(&columns->metrics[column], policy).text);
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

static void print_policies(const struct snapshot *snapshot)
{
    struct columns columns = measure_columns(snapshot, common_metrics);

    start_heading(&columns);
    end_heading_with_latency(LATENCY_WIDTH);
    for (size_t i = 0; i < snapshot->count; i++) {
        start_row(&columns, &snapshot->policies[i]);
        end_row_with_latency(LATENCY_WIDTH, LATENCY_OF(&snapshot->policies[i].stats));
    }
}

static void print_leases(const struct snapshot *snapshot)
{
    struct columns columns = measure_columns(snapshot, cluster_metrics);

    start_heading(&columns);
    puts("  MEAN_LEASE");
    for (size_t i = 0; i < snapshot->count; i++) {
        if (!policy_is_cluster(&snapshot->policies[i]))
            continue;
        start_row(&columns, &snapshot->policies[i]);
        printf("  %10.1f\n", mean_lease(&snapshot->policies[i].stats));
    }
}

static void print_redis(const ratemap_sync_stats *sync)
{
    printf("%-6s  %-9s  %12s  %8s  %10s", "SYNCER", "REACHABLE", "REDIS_CALLS", "ERRORS",
           "RECONNECTS");
    end_heading_with_latency(CALL_LATENCY_WIDTH);
    printf("%-6s  %-9s  %12" PRIu64 "  %8" PRIu64 "  %10" PRIu64, sync->has_syncer ? "yes" : "no",
           sync->is_reachable ? "yes" : "no", sync->calls, sync->errors, sync->reconnects);
    end_row_with_latency(CALL_LATENCY_WIDTH, LATENCY_OF(sync));
}

static void print_routes(const struct route_list *list, const char *title)
{
    int width = widen_column(0, title);

    for (size_t i = 0; i < list->count; i++)
        width = widen_column(width, list->items[i].name);
    printf("\n%-*s  %12s  %12s  %13s  %18s\n", width, title, "ALLOWED", "DENIED", "KEY_FALLBACKS",
           "RESPONSE_FALLBACKS");
    for (size_t i = 0; i < list->count; i++) {
        const struct route_snapshot *route = &list->items[i];
        printf("%-*s  %12" PRIu64 "  %12" PRIu64 "  %13" PRIu64 "  %18" PRIu64 "\n", width,
               route->name, route->info.allowed, route->info.denied, route->info.key_fallbacks,
               route->info.response_fallbacks);
    }
}

/* Lists only what has happened, so a region that serves no HTTP has no such table. */
static void print_http(const ratemap_http_stats *stats)
{
    bool has_heading = false;

    for (const struct http_metric *metric = http_metrics; metric->name; metric++) {
        uint64_t count = http_metric_value(metric, stats);
        if (count == 0)
            continue;
        if (!has_heading)
            printf("\n%-15s  %12s\n", "HTTP", "REQUESTS");
        has_heading = true;
        printf("%-15s  %12" PRIu64 "\n", metric->name, count);
    }
}

/* A NULL filter selects every policy. */
static void print_metrics(const struct snapshot *snapshot, const struct metric *metrics,
                          policy_filter *filter)
{
    struct columns columns = measure_columns(snapshot, metrics);

    putchar('\n');
    start_heading(&columns);
    putchar('\n');
    for (size_t i = 0; i < snapshot->count; i++) {
        if (filter && !filter(&snapshot->policies[i]))
            continue;
        start_row(&columns, &snapshot->policies[i]);
        putchar('\n');
    }
}

static void print_records(const struct snapshot *snapshot)
{
    print_metrics(snapshot, record_metrics, NULL);
    printf("\n%-16s  %11s\n", "RECORDS", "COUNT");
    for (const struct region_metric *metric = record_region_metrics; metric->name; metric++)
        printf("%-16s  %11" PRIu64 "\n", metric->name, region_metric_value(metric, snapshot));
}

static void print_tables(const struct snapshot *snapshot)
{
    print_policies(snapshot);
    if (snapshot_count(snapshot, policy_has_capacity) > 0)
        print_metrics(snapshot, capacity_metrics, policy_has_capacity);
    if (snapshot->routes.count > 0)
        print_routes(&snapshot->routes, "ROUTE");
    if (snapshot->descriptors.count > 0)
        print_routes(&snapshot->descriptors, "DESCRIPTOR");
    print_http(&snapshot->http);
    if (snapshot_uses_records(snapshot))
        print_records(snapshot);
    if (snapshot_count(snapshot, policy_is_cluster) == 0)
        return;
    putchar('\n');
    print_leases(snapshot);
    putchar('\n');
    print_redis(&snapshot->sync);
}

static bool print_stats(ratemap *map, const struct arguments *arguments)
{
    struct snapshot snapshot;
    int status = snapshot_take(&snapshot, map);

    if (status < 0)
        print_error("%s", ratemap_strerror(status));
    else if (arguments->options[OPTION_JSON])
        json_print(json_for_snapshot(&snapshot));
    else if (arguments->options[OPTION_PROMETHEUS])
        write_prometheus(stdout, &snapshot);
    else
        print_tables(&snapshot);
    snapshot_free(&snapshot);
    return status == RATEMAP_OK;
}

static int stats(const struct arguments *arguments)
{
    if (arguments->options[OPTION_JSON] && arguments->options[OPTION_PROMETHEUS]) {
        print_error("use either --json or --prometheus, not both");
        return EXIT_ERROR;
    }

    ratemap *map = open_policy_file(arguments, RATEMAP_OPEN_ATTACH_ONLY);
    bool ok = map && print_stats(map, arguments);
    if (ok)
        warn_if_file_differs(map);
    ratemap_close(map);
    return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command stats_command = {
    .name = "stats",
    .synopsis = "-c FILE [--prometheus]",
    .summary = "print each policy's counters",
    .details =
        "Prints each policy's counters since it was added, summed over all processes, with its\n"
        "live keys and check latency, and the counters of routes and HTTP requests. Also\n"
        "counts bans, overrides and credits. Cluster policies show lease and Redis statistics,\n"
        "and fair-share and concurrency policies show what is in use.",
    .options = TAKES(OPTION_PROMETHEUS),
    .run = stats,
};
