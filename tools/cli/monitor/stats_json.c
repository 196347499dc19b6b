#include "monitor/stats_json.h"

#include "metrics/latency.h"
#include "metrics/policy_metrics.h"

static json_object *json_for_latency(struct latency histogram)
{
    json_object *latency = json_object_new_object(), *buckets = json_object_new_array();

    json_add_count(latency, "samples", latency_samples(histogram));
    json_add_seconds(latency, "sum", histogram.sum_ns);
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++) {
        json_object *bucket = json_object_new_object();
        json_add_seconds(bucket, "up_to",
                         i + 1 < RATEMAP_LATENCY_BUCKETS ? latency_bound_ns(i) : RATEMAP_NEVER);
        json_add_count(bucket, "samples", histogram.buckets[i]);
        json_object_array_add(buckets, bucket);
    }
    json_object_object_add(latency, "buckets", buckets);
    return latency;
}

static json_object *json_for_denied_keys(const struct policy_reading *policy)
{
    json_object *list = json_object_new_array();

    for (int i = 0; i < policy->denied_key_count; i++) {
        const ratemap_denied_key *key = &policy->denied_keys[i];
        json_object *object = json_object_new_object();
        json_add_bytes(object, "key", (const char *)key->key, denied_key_bytes(key));
        json_add_count(object, "key_bytes", key->key_len);
        json_add_count(object, "denials", key->denials);
        json_add_seconds(object, "last", key->last_ns);
        json_object_array_add(list, object);
    }
    return list;
}

static void add_figures(json_object *object, const struct figure *figures,
                        const ratemap_stats *stats)
{
    for (const struct figure *figure = figures; figure->name; figure++) {
        if (figure->kind == FIGURE_TOKENS)
            json_add_amount(object, figure->name, figure_tokens(figure, stats));
        else
            json_add_count(object, figure->name, figure_count(figure, stats));
    }
}

static json_object *json_for_policy(const struct policy_reading *policy)
{
    json_object *one = json_object_new_object();

    json_add_text(one, "algorithm", policy->info.algorithm);
    json_add_text(one, "summary", policy->info.summary);
    json_add_flag(one, "dry_run", policy->info.dry_run);
    add_figures(one, common_figures, &policy->stats);
    if (policy->is_cluster) {
        add_figures(one, cluster_figures, &policy->stats);
        json_add_amount(one, "mean_lease", mean_lease(&policy->stats));
    }
    json_object_object_add(one, "latency", json_for_latency(latency_of_checks(&policy->stats)));
    json_object_object_add(one, "denied_keys", json_for_denied_keys(policy));
    return one;
}

static json_object *json_for_redis(const ratemap_sync_stats *sync)
{
    json_object *redis = json_object_new_object();

    json_add_flag(redis, "syncer", sync->has_syncer);
    json_add_flag(redis, "reachable", sync->is_reachable);
    json_add_count(redis, "calls", sync->calls);
    json_add_count(redis, "errors", sync->errors);
    json_add_count(redis, "reconnects", sync->reconnects);
    json_object_object_add(redis, "latency", json_for_latency(latency_of_calls(sync)));
    return redis;
}

static json_object *json_for_routes(const struct reading *reading)
{
    json_object *routes = json_object_new_object();

    for (size_t i = 0; i < reading->route_count; i++) {
        json_object *one = json_object_new_object();
        json_add_count(one, "allowed", reading->routes[i].info.allowed);
        json_add_count(one, "denied", reading->routes[i].info.denied);
        json_object_object_add(routes, reading->routes[i].name, one);
    }
    return routes;
}

json_object *json_for_reading(const struct reading *reading)
{
    json_object *all = json_object_new_object(), *policies = json_object_new_object();

    for (size_t i = 0; i < reading->count; i++)
        json_object_object_add(policies, reading->policies[i].name,
                               json_for_policy(&reading->policies[i]));
    json_add_count(all, "bytes", reading->region_bytes);
    json_add_flag(all, "split", reading->is_split);
    json_add_text(all, "clock", reading->clock);
    if (reading->cluster_count > 0)
        json_object_object_add(all, "redis", json_for_redis(&reading->sync));
    json_object_object_add(all, "policies", policies);
    json_object_object_add(all, "routes", json_for_routes(reading));
    return all;
}
