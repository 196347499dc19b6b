/* Policy and route names contain no character that needs escaping in a label. */
#include "metrics/prometheus.h"

#include <inttypes.h>
#include <string.h>

#include "metrics/http_metrics.h"
#include "metrics/latency.h"
#include "metrics/policy_metrics.h"
#include "metrics/region_metrics.h"
#include "policy_kind.h"

#define CHECK_LATENCY  "check_duration_seconds"
#define CALL_LATENCY   "redis_call_duration_seconds"
#define HEAVIEST_KEY   "heaviest_key_in_use"
#define RANKS_EXPORTED 3

static void write_help_and_type(FILE *file, const char *metric, const char *type, const char *help)
{
    fprintf(file, "# HELP ratemap_%s %s\n# TYPE ratemap_%s %s\n", metric, help, metric, type);
}

static void write_region_metric(FILE *file, const char *metric, const char *type, uint64_t value,
                                const char *help)
{
    write_help_and_type(file, metric, type, help);
    fprintf(file, "ratemap_%s %" PRIu64 "\n", metric, value);
}

/* A NULL filter selects every policy. */
static void write_metric(FILE *file, const struct snapshot *snapshot, const struct metric *metric,
                         policy_filter *filter)
{
    bool is_gauge = metric->kind == METRIC_GAUGE || metric->kind == METRIC_FLOAT_GAUGE;

    write_help_and_type(file, metric->prometheus_name, is_gauge ? "gauge" : "counter",
                        metric->help);
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        if (!filter || filter(policy))
            fprintf(file, "ratemap_%s{policy=\"%s\"} %s\n", metric->prometheus_name, policy->name,
                    metric_text(metric, policy).text);
    }
}

/* `policy` is NULL for a histogram of the whole region. */
static void write_latency(FILE *file, const char *metric, const char *policy,
                          struct latency latency)
{
    char bucket_labels[RATEMAP_NAME_MAX + 16] = "", labels[RATEMAP_NAME_MAX + 16] = "";
    uint64_t samples = 0;

    if (policy) {
        snprintf(bucket_labels, sizeof bucket_labels, "policy=\"%s\",", policy);
        snprintf(labels, sizeof labels, "{policy=\"%s\"}", policy);
    }
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++) {
        struct number_text bound =
            format_amount((double)latency_bound_ns(i) / (double)NS_PER_SECOND);
        samples += latency.buckets[i];
        fprintf(file, "ratemap_%s_bucket{%sle=\"%s\"} %" PRIu64 "\n", metric, bucket_labels,
                i + 1 < RATEMAP_LATENCY_BUCKETS ? bound.text : "+Inf", samples);
    }
    fprintf(file, "ratemap_%s_sum%s %s\n", metric, labels, format_seconds(latency.sum_ns).text);
    fprintf(file, "ratemap_%s_count%s %" PRIu64 "\n", metric, labels, samples);
}

#define WRITE_ROUTES(file, list, field, help)                                                      \
    write_routes(file, list, #field, offsetof(ratemap_route_info, field), help)

static void write_routes(FILE *file, const struct route_list *list, const char *field,
                         size_t offset, const char *help)
{
    char metric[64];

    snprintf(metric, sizeof metric, "%s_%s_total", list->kind, field);
    if (list->count > 0)
        write_help_and_type(file, metric, "counter", help);
    for (size_t i = 0; i < list->count; i++) {
        const struct route_snapshot *route = &list->items[i];
        fprintf(file, "ratemap_%s{%s=\"%s\"} %" PRIu64 "\n", metric, list->kind, route->name,
                *(const uint64_t *)((const char *)&route->info + offset));
    }
}

static void write_http(FILE *file, const struct snapshot *snapshot)
{
    const struct route_list *routes = &snapshot->routes, *descriptors = &snapshot->descriptors;

    WRITE_ROUTES(file, routes, allowed, "Requests admitted by the route.");
    WRITE_ROUTES(file, routes, denied, "Requests denied by the route.");
    WRITE_ROUTES(file, routes, key_fallbacks,
                 "Requests of the route that lacked a part of a key, or a valid client address.");
    WRITE_ROUTES(file, routes, response_fallbacks,
                 "Requests of the route whose response was not seen, or had no valid cost.");
    WRITE_ROUTES(file, descriptors, allowed, "Requests admitted by the descriptor section.");
    WRITE_ROUTES(file, descriptors, denied, "Requests denied by the descriptor section.");
    WRITE_ROUTES(file, descriptors, key_fallbacks,
                 "Requests of the descriptor section that had an empty value for a key.");
    for (const struct http_metric *metric = http_metrics; metric->name; metric++) {
        char name[64];

        snprintf(name, sizeof name, "http_%s_total", metric->name);
        write_region_metric(file, name, "counter", http_metric_value(metric, &snapshot->http),
                            metric->help);
    }
}

static void write_region(FILE *file, const struct snapshot *snapshot)
{
    write_region_metric(file, "region_bytes", "gauge", snapshot->region_bytes,
                        "Size of the shared memory region.");
    write_region_metric(file, "region_split", "gauge", snapshot->is_split,
                        "1 if the region file was removed or replaced while in use (split brain).");
    write_region_metric(file, "region_cpu_clock", "gauge", strcmp(snapshot->clock, "cpu") == 0,
                        "1 if checks read the CPU counter, 0 if they use the slower system clock.");
}

static void write_records(FILE *file, const struct snapshot *snapshot)
{
    for (const struct metric *metric = record_metrics; metric->name; metric++)
        write_metric(file, snapshot, metric, NULL);
    for (const struct region_metric *metric = record_region_metrics; metric->name; metric++)
        write_region_metric(file, metric->prometheus_name, metric->type,
                            region_metric_value(metric, snapshot), metric->help);
}

/* Every rank is written, so that a series does not vanish while its policy is idle. */
static void write_capacity(FILE *file, const struct snapshot *snapshot)
{
    for (const struct metric *metric = capacity_metrics; metric->name; metric++)
        write_metric(file, snapshot, metric, policy_has_capacity);
    write_help_and_type(file, HEAVIEST_KEY, "gauge",
                        "The part of in_use that each of a fair share's heaviest keys has.");
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        bool has_ranks = is_fair_share(&policy->info) && policy->info.record_keys;

        for (int rank = 0; has_ranks && rank < RANKS_EXPORTED; rank++) {
            double in_use = rank < policy->heavy_key_count ? policy->heavy_keys[rank].in_use : 0;
            fprintf(file, "ratemap_" HEAVIEST_KEY "{policy=\"%s\",rank=\"%d\"} %s\n", policy->name,
                    rank + 1, format_amount(in_use).text);
        }
    }
}

static void write_cluster(FILE *file, const struct snapshot *snapshot)
{
    const ratemap_sync_stats *sync = &snapshot->sync;

    for (const struct metric *metric = cluster_metrics; metric->name; metric++)
        write_metric(file, snapshot, metric, policy_is_cluster);
    write_region_metric(file, "syncer_up", "gauge", sync->has_syncer,
                        "1 if the region has an active syncer.");
    write_region_metric(file, "redis_up", "gauge", sync->is_reachable,
                        "1 if a syncer is active and can reach every Redis server that it needs.");
    write_region_metric(file, "redis_calls_total", "counter", sync->calls,
                        "Redis script calls made for keys.");
    write_region_metric(file, "redis_errors_total", "counter", sync->errors,
                        "Redis error replies, timeouts and lost connections.");
    write_region_metric(file, "redis_reconnects_total", "counter", sync->reconnects,
                        "Reconnections to Redis.");
    write_help_and_type(file, CALL_LATENCY, "histogram", "Latency of Redis calls.");
    write_latency(file, CALL_LATENCY, NULL, LATENCY_OF(sync));
}

void write_prometheus(FILE *file, const struct snapshot *snapshot)
{
    for (const struct metric *metric = common_metrics; metric->name; metric++)
        write_metric(file, snapshot, metric, NULL);
    write_help_and_type(file, CHECK_LATENCY, "histogram",
                        "Latency of checks, sampled at about 1 in 256.");
    for (size_t i = 0; i < snapshot->count; i++)
        write_latency(file, CHECK_LATENCY, snapshot->policies[i].name,
                      LATENCY_OF(&snapshot->policies[i].stats));
    write_http(file, snapshot);
    write_records(file, snapshot);
    write_region(file, snapshot);
    if (snapshot_count(snapshot, policy_has_capacity) > 0)
        write_capacity(file, snapshot);
    if (snapshot_count(snapshot, policy_is_cluster) > 0)
        write_cluster(file, snapshot);
}
