/* The client against a real Redis Cluster: routing, resharding and node failures. */
#include <stdio.h>

#include "client_fixture.h"
#include "cluster/redis/cluster_protocol.h"

SUITE(cluster);

#define KEYS 300

static struct test_cluster cluster;
static struct test_call calls[KEYS];

struct key {
    char text[24];
};

static struct key key_number(int number)
{
    struct key key;

    snprintf(key.text, sizeof key.text, "key:%d", number);
    return key;
}

static struct key key_on(int node)
{
    int number = 0;

    while (cluster.owners[cluster_slot(key_number(number).text)] != node)
        number++;
    return key_number(number);
}

/* Logs in as a user with only the permissions that the client needs. */
static void connect_to_a_cluster(void)
{
    cluster = test_cluster_start(&(struct test_redis_options){
        .password = "word", .config = MINIMAL_USER " +cluster|slots +asking +ping"});
    open_client("url = %s\n" MINIMAL_LOGIN, cluster.url);
    await_health(REDIS_UP);
}

static long long error_count(int node, const char *code)
{
    char label[64];

    snprintf(label, sizeof label, "errorstat_%s:count=", code);
    return test_redis_info(cluster.nodes[node], label);
}

Test(cluster, keys_and_probes_go_straight_to_their_nodes)
{
    connect_to_a_cluster();
    for (int i = 0; i < KEYS; i++)
        cr_assert(send_add(&calls[i], key_number(i).text, 1));
    await_calls();

    for (int i = 0; i < KEYS; i++) {
        int slot = test_cluster_slot(&cluster, calls[i].call.key);
        cr_assert_eq((int)cluster_slot(calls[i].call.key), slot);
        cr_assert_eq(sum_in(cluster.nodes[cluster.owners[slot]], calls[i].call.key), 1);
    }
    for (int node = 0; node < TEST_CLUSTER_NODES; node++) {
        cr_assert_gt(test_redis_number(cluster.nodes[node], "DBSIZE"), KEYS / 6);
        cr_assert_eq(error_count(node, "MOVED"), 0);
    }
}

Test(cluster, a_key_keeps_its_count_through_each_step_of_a_move)
{
    connect_to_a_cluster();

    struct key key = key_on(0);
    int slot = (int)cluster_slot(key.text);
    cr_assert_eq(must_add(key.text), 1);
    test_cluster_begin_move(&cluster, slot, slot, 1);
    cr_assert_eq(must_add(key.text), 2);

    test_cluster_move_keys(&cluster, slot, slot, 1);
    cr_assert_eq(must_add(key.text), 3);
    test_redis_run(cluster.nodes[1], "SCRIPT FLUSH");
    cr_assert_eq(must_add(key.text), 4);
    cr_assert_eq(error_count(0, "ASK"), 2);
    cr_assert_eq(error_count(1, "MOVED"), 0, "ASKING goes before the EVAL too");

    test_cluster_end_move(&cluster, slot, slot, 1);
    cr_assert_eq(must_add(key.text), 5);
    cr_assert_eq(must_add(key.text), 6);
    cr_assert_eq(error_count(0, "MOVED"), 1);
    cr_assert_eq(fixture.errors, 0, "%s", fixture.log);
}

Test(cluster, one_redirect_brings_the_whole_new_map)
{
    connect_to_a_cluster();

    struct key first = key_on(0), second = key_on(1);
    for (int i = 0; i < 2; i++) {
        int slot = (int)cluster_slot(i ? second.text : first.text);
        test_cluster_begin_move(&cluster, slot, slot, 2);
        test_cluster_end_move(&cluster, slot, slot, 2);
    }
    cr_assert_eq(must_add(first.text), 1);
    work_for(200 * NS_PER_MS);
    WORK_UNTIL(!redis_client_is_busy(fixture.client));
    cr_assert_eq(must_add(second.text), 1);
    cr_assert_eq(error_count(1, "MOVED"), 0);
}

Test(cluster, a_dead_node_leaves_the_others_usable)
{
    connect_to_a_cluster();
    test_redis_kill(cluster.nodes[0]);
    await_health(REDIS_PARTLY_UP);
    cr_assert_not(send_add(&calls[0], key_on(0).text, 1));
    cr_assert_eq(must_add(key_on(1).text), 1);

    /* The dead node is also the first in the URL. */
    open_client("url = %s\npassword = word", cluster.url);
    await_health(REDIS_PARTLY_UP);
    cr_assert_eq(must_add(key_on(2).text), 1);

    test_redis_restart(cluster.nodes[0]);
    await_health(REDIS_UP);
    cr_assert_eq(must_add(key_on(0).text), 1);
}

Test(cluster, clusterdown_opens_the_breaker_of_the_node_that_says_it)
{
    connect_to_a_cluster();
    test_redis_run(cluster.nodes[0], "CONFIG SET cluster-require-full-coverage yes");
    test_redis_run(cluster.nodes[0], "CLUSTER DELSLOTS 0");
    test_redis_await(cluster.nodes[0], "CLUSTER INFO", "cluster_state:fail");
    await_log("cannot be used: CLUSTERDOWN");
    cr_assert_not(send_add(&calls[0], key_on(0).text, 1));
    cr_assert_eq(must_add(key_on(1).text), 1);
}

Test(cluster, a_server_without_cluster_support_is_logged)
{
    open_client("url = redis+cluster://127.0.0.1:%d", test_redis_start(NULL)->port);
    cr_assert_eq(result_of_add("key"), REDIS_LOST);
    cr_assert(strstr(fixture.log, "cluster support disabled"), "%s", fixture.log);
}
