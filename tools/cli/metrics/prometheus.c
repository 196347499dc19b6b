/* The name of a policy or a route needs no escaping in a label. */
#include "metrics/prometheus.h"

#include <inttypes.h>
#include <string.h>

#include "metrics/latency.h"
#include "metrics/policy_metrics.h"

#define CHECK_LATENCY "check_duration_seconds"
#define CALL_LATENCY  "redis_call_duration_seconds"

static void write_heading(FILE *file, const char *metric, const char *type, const char *help)
{
    fprintf(file, "# HELP ratemap_%s %s\n# TYPE ratemap_%s %s\n", metric, help, metric, type);
}

static void write_single(FILE *file, const char *metric, const char *type, uint64_t value,
                         const char *help)
{
    write_heading(file, metric, type, help);
    fprintf(file, "ratemap_%s %" PRIu64 "\n", metric, value);
}

static void write_figure(FILE *file, const struct reading *reading, const struct figure *figure,
                         bool is_for_all)
{
    write_heading(file, figure->metric, figure->kind == FIGURE_GAUGE ? "gauge" : "counter",
                  figure->help);
    for (size_t i = 0; i < reading->count; i++) {
        const struct policy_reading *policy = &reading->policies[i];
        if (is_for_all || policy->is_cluster)
            fprintf(file, "ratemap_%s{policy=\"%s\"} %s\n", figure->metric, policy->name,
                    figure_text(figure, &policy->stats).text);
    }
}

/* `policy` is NULL for a histogram of the whole region. */
static void write_latency(FILE *file, const char *metric, const char *policy,
                          struct latency latency)
{
    char before_bound[RATEMAP_NAME_MAX + 16] = "", labels[RATEMAP_NAME_MAX + 16] = "";
    uint64_t samples = 0;

    if (policy) {
        snprintf(before_bound, sizeof before_bound, "policy=\"%s\",", policy);
        snprintf(labels, sizeof labels, "{policy=\"%s\"}", policy);
    }
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++) {
        struct number_text bound =
            format_amount((double)latency_bound_ns(i) / (double)NS_PER_SECOND);
        samples += latency.buckets[i];
        fprintf(file, "ratemap_%s_bucket{%sle=\"%s\"} %" PRIu64 "\n", metric, before_bound,
                i + 1 < RATEMAP_LATENCY_BUCKETS ? bound.text : "+Inf", samples);
    }
    fprintf(file, "ratemap_%s_sum%s %s\n", metric, labels, format_seconds(latency.sum_ns).text);
    fprintf(file, "ratemap_%s_count%s %" PRIu64 "\n", metric, labels, samples);
}

static void write_routes(FILE *file, const struct reading *reading, const char *metric,
                         bool are_allowed, const char *help)
{
    write_heading(file, metric, "counter", help);
    for (size_t i = 0; i < reading->route_count; i++) {
        const struct route_reading *route = &reading->routes[i];
        fprintf(file, "ratemap_%s{route=\"%s\"} %" PRIu64 "\n", metric, route->name,
                are_allowed ? route->info.allowed : route->info.denied);
    }
}

static void write_region(FILE *file, const struct reading *reading)
{
    write_single(file, "region_bytes", "gauge", reading->region_bytes,
                 "Size of the shared memory region.");
    write_single(file, "region_split", "gauge", reading->is_split,
                 "1 if the region file was removed or replaced while in use (split brain).");
    write_single(file, "region_cpu_clock", "gauge", strcmp(reading->clock, "cpu") == 0,
                 "1 if checks read the CPU counter, 0 if they use the slower system clock.");
}

static void write_cluster(FILE *file, const struct reading *reading)
{
    const ratemap_sync_stats *sync = &reading->sync;

    for (const struct figure *figure = cluster_figures; figure->name; figure++)
        write_figure(file, reading, figure, false);
    write_single(file, "syncer_up", "gauge", sync->has_syncer,
                 "1 if the region has an active syncer.");
    write_single(file, "redis_up", "gauge", sync->is_reachable,
                 "1 if a syncer is active and can reach every Redis server that it needs.");
    write_single(file, "redis_calls_total", "counter", sync->calls,
                 "Redis script calls made for keys.");
    write_single(file, "redis_errors_total", "counter", sync->errors,
                 "Redis error replies, timeouts and lost connections.");
    write_single(file, "redis_reconnects_total", "counter", sync->reconnects,
                 "Reconnections to Redis.");
    write_heading(file, CALL_LATENCY, "histogram", "Latency of Redis calls.");
    write_latency(file, CALL_LATENCY, NULL, latency_of_calls(sync));
}

void write_prometheus(FILE *file, const struct reading *reading)
{
    for (const struct figure *figure = common_figures; figure->name; figure++)
        write_figure(file, reading, figure, true);
    write_heading(file, CHECK_LATENCY, "histogram",
                  "Latency of checks, sampled at about 1 in 256.");
    for (size_t i = 0; i < reading->count; i++)
        write_latency(file, CHECK_LATENCY, reading->policies[i].name,
                      latency_of_checks(&reading->policies[i].stats));
    if (reading->route_count > 0) {
        write_routes(file, reading, "route_allowed_total", true, "Requests admitted by the route.");
        write_routes(file, reading, "route_denied_total", false, "Requests denied by the route.");
    }
    write_region(file, reading);
    if (reading->cluster_count > 0)
        write_cluster(file, reading);
}
