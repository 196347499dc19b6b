#include "metrics/snapshot.h"

#include <stdlib.h>

#include "cluster.h"

size_t denied_key_bytes(const ratemap_denied_key *key)
{
    return key->key_len < sizeof key->key ? key->key_len : sizeof key->key;
}

const struct policy_reading *reading_find(const struct reading *reading, const char *name)
{
    for (size_t i = 0; i < reading->count; i++) {
        if (reading->policies[i].name == name)
            return &reading->policies[i];
    }
    return NULL;
}

static int read_policy(struct policy_reading *one, ratemap_policy *policy)
{
    one->name = ratemap_policy_name(policy);
    one->info.size = sizeof one->info;
    one->stats.size = sizeof one->stats;
    one->denied_key_count = ratemap_denied_keys(policy, one->denied_keys, RATEMAP_DENIED_KEYS_MAX);
    if (one->denied_key_count < 0)
        return one->denied_key_count;

    int status = ratemap_policy_describe(policy, &one->info);
    one->is_cluster = is_cluster_policy(&one->info);
    return status < 0 ? status : ratemap_policy_stats(policy, &one->stats);
}

static bool has_route(const struct reading *reading, const char *name)
{
    for (size_t i = 0; i < reading->route_count; i++) {
        if (reading->routes[i].name == name)
            return true;
    }
    return false;
}

static int read_routes(struct reading *reading, ratemap *map)
{
    size_t room = 0;

    while (ratemap_route_at(map, room))
        room++;
    if (room > 0 && !(reading->routes = calloc(room, sizeof *reading->routes)))
        return RATEMAP_ERR_MEMORY;
    for (size_t i = 0; i < room; i++) {
        const ratemap_route *route = ratemap_route_at(map, i);
        struct route_reading one = {ratemap_route_name(route), {.size = sizeof one.info}};

        if (!has_route(reading, one.name) && ratemap_route_describe(route, &one.info) == RATEMAP_OK)
            reading->routes[reading->route_count++] = one;
    }
    return RATEMAP_OK;
}

/* An apply may run meanwhile, and remove a policy or a route, or bring one round again. */
int reading_take(struct reading *reading, ratemap *map)
{
    size_t room = 1;

    while (ratemap_policy_at(map, room))
        room++;
    *reading = (struct reading){
        .at_ns = ratemap_now(map),
        .region_bytes = ratemap_region_bytes(map),
        .policies = calloc(room, sizeof *reading->policies),
        .clock = ratemap_clock_name(map),
        .sync = cluster_state(map),
    };
    if (!reading->policies)
        return RATEMAP_ERR_MEMORY;

    for (size_t i = 0; i < room; i++) {
        ratemap_policy *policy = ratemap_policy_at(map, i);
        if (!policy || reading_find(reading, ratemap_policy_name(policy)))
            continue;

        struct policy_reading *one = &reading->policies[reading->count];
        int status = read_policy(one, policy);
        if (status < 0 && status != RATEMAP_ERR_REMOVED)
            return status;
        if (status == RATEMAP_OK) {
            reading->is_split = one->stats.is_split;
            reading->cluster_count += one->is_cluster;
            reading->count++;
        }
    }
    return read_routes(reading, map);
}

void reading_free(struct reading *reading)
{
    free(reading->routes);
    free(reading->policies);
    *reading = (struct reading){0};
}
