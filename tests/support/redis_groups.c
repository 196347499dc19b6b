/* Implements the Sentinel group and the Redis Cluster of redis_servers.h. */
#include "support/redis_process.h"

#include <stdio.h>
#include <stdlib.h>

/* A node id has 40 hex digits. Here it is the node's index plus one. */
#define NODE_NAME_FORMAT "%040d"

static const char *scheme_of(const struct test_redis *server)
{
    return server->options.is_tls ? "rediss" : "redis";
}

static bool knows_a_replica(const struct test_redis *sentinel)
{
    redisReply *reply = test_redis_command(sentinel, "SENTINEL REPLICAS " TEST_SENTINEL_NAME);
    bool knows = reply->elements > 0;

    freeReplyObject(reply);
    return knows;
}

static struct test_redis *start_sentinel(const struct test_redis *primary)
{
    struct test_redis_options tls = {.config = primary->options.config, .is_tls = true};
    struct test_redis *sentinel = test_redis_prepare(primary->options.is_tls ? &tls : NULL);

    sentinel->is_sentinel = true;
    test_redis_write(sentinel, "redis.conf",
                     "sentinel monitor " TEST_SENTINEL_NAME " 127.0.0.1 %d 1\n"
                     "sentinel down-after-milliseconds " TEST_SENTINEL_NAME " 1000\n"
                     "sentinel failover-timeout " TEST_SENTINEL_NAME " 3000\n",
                     primary->port);
    if (primary->options.password)
        test_redis_write(sentinel, "redis.conf", "sentinel auth-pass " TEST_SENTINEL_NAME " %s\n",
                         primary->options.password);
    test_redis_restart(sentinel);
    for (int tries = 0; !knows_a_replica(sentinel);)
        test_redis_sleep_or_fail(sentinel, &tries, "a replica");
    return sentinel;
}

struct test_sentinel test_sentinel_start(const struct test_redis_options *options)
{
    struct test_sentinel group = {.primary = test_redis_start(options)};

    group.replica = test_redis_prepare(options);
    test_redis_write(group.replica, "redis.conf", "replicaof 127.0.0.1 %d\n", group.primary->port);
    test_redis_restart(group.replica);
    test_redis_await(group.replica, "INFO replication", "master_link_status:up");
    group.sentinel = start_sentinel(group.primary);
    snprintf(group.url, sizeof group.url, "%s+sentinel://127.0.0.1:%d/" TEST_SENTINEL_NAME,
             scheme_of(group.sentinel), group.sentinel->port);
    return group;
}

static bool names_the_replica(const struct test_sentinel *group)
{
    redisReply *reply =
        test_redis_command(group->sentinel, "SENTINEL GET-MASTER-ADDR-BY-NAME " TEST_SENTINEL_NAME);
    bool is_named =
        reply->elements == 2 && strtol(reply->element[1]->str, NULL, 10) == group->replica->port;

    freeReplyObject(reply);
    return is_named;
}

void test_sentinel_await_failover(struct test_sentinel *group)
{
    struct test_redis *promoted = group->replica;

    for (int tries = 0; !names_the_replica(group);)
        test_redis_sleep_or_fail(group->sentinel, &tries, "a failover");
    group->replica = group->primary;
    group->primary = promoted;
}

void test_sentinel_fail_over(struct test_sentinel *group)
{
    test_redis_await(group->sentinel, "SENTINEL FAILOVER " TEST_SENTINEL_NAME, "OK");
    test_sentinel_await_failover(group);
}

static int first_slot(int node)
{
    return node * TEST_CLUSTER_SLOTS / TEST_CLUSTER_NODES;
}

/* Nodes that start from this file already know each other, so they need no CLUSTER MEET. */
static void write_membership(const struct test_cluster *cluster, int self)
{
    const struct test_redis *server = cluster->nodes[self];

    for (int node = 0; node < TEST_CLUSTER_NODES; node++) {
        int port = cluster->nodes[node]->port;
        test_redis_write(server, "nodes.conf",
                         NODE_NAME_FORMAT " 127.0.0.1:%d@%d %smaster - 0 0 %d connected %d-%d\n",
                         node + 1, port, port + BUS_PORT_OFFSET, node == self ? "myself," : "",
                         node + 1, first_slot(node), first_slot(node + 1) - 1);
    }
    test_redis_write(server, "nodes.conf", "vars currentEpoch %d lastVoteEpoch 0\n",
                     TEST_CLUSTER_NODES);
    test_redis_write(server, "redis.conf",
                     "cluster-enabled yes\ncluster-require-full-coverage no\n");
}

struct test_cluster test_cluster_start(const struct test_redis_options *options)
{
    struct test_cluster cluster = {0};

    for (int node = 0; node < TEST_CLUSTER_NODES; node++)
        cluster.nodes[node] = test_redis_prepare(options);
    for (int node = 0; node < TEST_CLUSTER_NODES; node++) {
        write_membership(&cluster, node);
        test_redis_restart(cluster.nodes[node]);
        for (int slot = first_slot(node); slot < first_slot(node + 1); slot++)
            cluster.owners[slot] = (unsigned char)node;
    }
    for (int node = 0; node < TEST_CLUSTER_NODES; node++)
        test_redis_await(cluster.nodes[node], "CLUSTER INFO", "cluster_state:ok");
    snprintf(cluster.url, sizeof cluster.url, "%s+cluster://127.0.0.1:%d,127.0.0.1:%d",
             scheme_of(cluster.nodes[0]), cluster.nodes[0]->port, cluster.nodes[1]->port);
    return cluster;
}

int test_cluster_slot(const struct test_cluster *cluster, const char *key)
{
    int node = 0;

    while (node < TEST_CLUSTER_NODES - 1 && cluster->nodes[node]->pid == 0)
        node++;
    return (int)test_redis_number(cluster->nodes[node], "CLUSTER KEYSLOT %s", key);
}

static void set_slot(const struct test_redis *server, int slot, const char *state, int node)
{
    test_redis_run(server, "CLUSTER SETSLOT %d %s " NODE_NAME_FORMAT, slot, state, node + 1);
}

void test_cluster_begin_move(struct test_cluster *cluster, int first, int last, int to)
{
    for (int slot = first; slot <= last; slot++) {
        int from = cluster->owners[slot];

        if (from == to)
            continue;
        set_slot(cluster->nodes[to], slot, "IMPORTING", from);
        set_slot(cluster->nodes[from], slot, "MIGRATING", to);
    }
}

static bool move_a_key(const struct test_redis *from, int slot, const struct test_redis *to)
{
    redisReply *keys = test_redis_command(from, "CLUSTER GETKEYSINSLOT %d 1", slot);
    const char *password = to->options.password;
    bool has_key = keys->elements > 0;

    if (has_key)
        test_redis_run(from,
                       password ? "MIGRATE 127.0.0.1 %d %s 0 20000 AUTH %s"
                                : "MIGRATE 127.0.0.1 %d %s 0 20000",
                       to->port, keys->element[0]->str, password);
    freeReplyObject(keys);
    return has_key;
}

void test_cluster_move_keys(struct test_cluster *cluster, int first, int last, int to)
{
    for (int slot = first; slot <= last;) {
        int from = cluster->owners[slot];

        if (from == to || !move_a_key(cluster->nodes[from], slot, cluster->nodes[to]))
            slot++;
    }
}

void test_cluster_end_move(struct test_cluster *cluster, int first, int last, int to)
{
    for (int slot = first; slot <= last; slot++) {
        if (cluster->owners[slot] == to)
            continue;

        /* Tell the new owner first, or the two nodes would redirect a client back and forth. */
        for (int i = 0; i < TEST_CLUSTER_NODES; i++)
            set_slot(cluster->nodes[(to + i) % TEST_CLUSTER_NODES], slot, "NODE", to);
        cluster->owners[slot] = (unsigned char)to;
    }
}
