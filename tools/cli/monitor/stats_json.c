#include "monitor/stats_json.h"

#include "metrics/http_metrics.h"
#include "metrics/latency.h"
#include "metrics/policy_metrics.h"
#include "metrics/region_metrics.h"
#include "policy_kind.h"

static void add_latency(json_object *parent, struct latency histogram)
{
    json_object *latency = json_add_object(parent, "latency"), *buckets = json_object_new_array();

    json_add_count(latency, "samples", latency_samples(histogram));
    json_add_seconds(latency, "sum", histogram.sum_ns);
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++) {
        json_object *bucket = json_append_object(buckets);
        json_add_seconds(bucket, "up_to",
                         i + 1 < RATEMAP_LATENCY_BUCKETS ? latency_bound_ns(i) : RATEMAP_NEVER);
        json_add_count(bucket, "samples", histogram.buckets[i]);
    }
    json_object_object_add(latency, "buckets", buckets);
}

static json_object *json_for_denied_keys(const struct policy_snapshot *policy)
{
    json_object *list = json_object_new_array();

    for (int i = 0; i < policy->denied_key_count; i++) {
        const ratemap_denied_key *key = &policy->denied_keys[i];
        json_object *object = json_append_object(list);
        size_t recorded = key->key_len < sizeof key->key ? key->key_len : sizeof key->key;
        json_add_bytes(object, "key", (const char *)key->key, recorded);
        json_add_count(object, "key_bytes", key->key_len);
        json_add_count(object, "denials", key->denials);
        json_add_seconds(object, "last", key->last_ns);
    }
    return list;
}

static void add_heaviest_keys(json_object *list, const struct policy_snapshot *policy)
{
    for (int i = 0; i < policy->heavy_key_count; i++) {
        const ratemap_heaviest_key *key = &policy->heavy_keys[i];
        json_object *object = json_append_object(list);

        json_add_bytes(object, "key", (const char *)key->key, key->key_len);
        json_add_amount(object, "in_use", key->in_use);
    }
}

static void add_metrics(json_object *object, const struct metric *metrics,
                        const struct policy_snapshot *policy)
{
    for (const struct metric *metric = metrics; metric->name; metric++) {
        if (metric_is_float(metric))
            json_add_amount(object, metric->name, metric_as_double(metric, policy));
        else
            json_add_count(object, metric->name, metric_as_integer(metric, policy));
    }
}

static void add_policy(json_object *one, const struct policy_snapshot *policy)
{
    json_add_text(one, "algorithm", policy->info.algorithm);
    json_add_text(one, "summary", policy->info.summary);
    json_add_flag(one, "dry_run", policy->info.dry_run);
    add_metrics(one, common_metrics, policy);
    add_metrics(one, record_metrics, policy);
    if (policy_is_cluster(policy)) {
        add_metrics(one, cluster_metrics, policy);
        json_add_amount(one, "mean_lease", mean_lease(&policy->stats));
    }
    if (policy_has_capacity(policy))
        add_metrics(one, capacity_metrics, policy);
    if (is_fair_share(&policy->info))
        add_heaviest_keys(json_add_array(one, "heaviest_keys"), policy);
    add_latency(one, LATENCY_OF(&policy->stats));
    json_object_object_add(one, "denied_keys", json_for_denied_keys(policy));
}

static void add_redis(json_object *redis, const ratemap_sync_stats *sync)
{
    json_add_flag(redis, "syncer", sync->has_syncer);
    json_add_flag(redis, "reachable", sync->is_reachable);
    json_add_count(redis, "calls", sync->calls);
    json_add_count(redis, "errors", sync->errors);
    json_add_count(redis, "reconnects", sync->reconnects);
    add_latency(redis, LATENCY_OF(sync));
}

static void add_routes(json_object *routes, const struct route_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        json_object *one = json_add_object(routes, list->items[i].name);
        json_add_count(one, "allowed", list->items[i].info.allowed);
        json_add_count(one, "denied", list->items[i].info.denied);
        json_add_count(one, "key_fallbacks", list->items[i].info.key_fallbacks);
        json_add_count(one, "response_fallbacks", list->items[i].info.response_fallbacks);
    }
}

static void add_http(json_object *http, const ratemap_http_stats *stats)
{
    for (const struct http_metric *metric = http_metrics; metric->name; metric++)
        json_add_count(http, metric->name, http_metric_value(metric, stats));
}

static void add_records(json_object *records, const struct snapshot *snapshot)
{
    for (const struct region_metric *metric = record_region_metrics; metric->name; metric++)
        json_add_count(records, metric->name, region_metric_value(metric, snapshot));
}

json_object *json_for_snapshot(const struct snapshot *snapshot)
{
    json_object *all = json_object_new_object();

    json_add_count(all, "bytes", snapshot->region_bytes);
    json_add_flag(all, "split", snapshot->is_split);
    json_add_text(all, "clock", snapshot->clock);
    if (snapshot_count(snapshot, policy_is_cluster) > 0)
        add_redis(json_add_object(all, "redis"), &snapshot->sync);

    json_object *policies = json_add_object(all, "policies");
    for (size_t i = 0; i < snapshot->count; i++)
        add_policy(json_add_object(policies, snapshot->policies[i].name), &snapshot->policies[i]);
    add_routes(json_add_object(all, "routes"), &snapshot->routes);
    add_routes(json_add_object(all, "descriptors"), &snapshot->descriptors);
    add_http(json_add_object(all, "http"), &snapshot->http);
    add_records(json_add_object(all, "records"), snapshot);
    return all;
}
