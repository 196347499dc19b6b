/* Redis and syncer failures under load. A check that waits for the whole `timeout` counts as slow.
 * The benchmark measures how far it overruns the timeout. */
#include <signal.h>
#include <stdio.h>

#include "cluster/multi_host/load_generator.h"

DEPLOYMENT_SUITE(faults);

#define TIMEOUT    "timeout = 1s"
#define SLOW_NS    (900 * (int64_t)NS_PER_MS)
#define LOAD_KEYS  4
#define HIGH_LIMIT WINDOW(100000000)

static struct load *start_load(const struct deployment *deployment)
{
    struct load *load = load_start(deployment, LOAD_KEYS, 1000, NO_BUDGET, SLOW_NS);

    AWAIT(load->admitted > 200);
    return load;
}

static bool all_hosts_report(const struct deployment *deployment, bool is_reachable)
{
    for (int host = 0; host < HOSTS; host++) {
        if (sync_stats_of(deployment->maps[host]).is_reachable != is_reachable)
            return false;
    }
    return true;
}

static void await_fallback(const struct deployment *deployment, const struct load *load)
{
    AWAIT(all_hosts_report(deployment, false) &&
          load->fallback_admitted + load->fallback_denied > 1000);
}

/* Each process may have timed out once, but no more. */
static void expect_recovery(const struct deployment *deployment, struct load *load)
{
    uint64_t counted = 0;

    AWAIT(all_hosts_report(deployment, true));
    for (int host = 0; host < HOSTS; host++) {
        load->since_fallback[host] = 0;
        AWAIT(load->since_fallback[host] > 100);
    }
    load_stop(load);
    for (int host = 0; host < HOSTS; host++)
        counted += stats_of(deployment->p[host]).fallback;
    cr_expect_eq(counted, load->fallback_admitted + load->fallback_denied);
    cr_expect_leq(load->slow, (uint64_t)LOAD_PROCESSES);
    cr_expect_eq(load->denied, 0);
}

static void survive_a_kill(const char *policy, bool admits)
{
    struct deployment deployment = deployment_start(HOSTS, TIMEOUT, policy);
    struct load *load = start_load(&deployment);

    test_redis_kill(deployment.redis);
    await_fallback(&deployment, load);
    test_redis_restart(deployment.redis);
    expect_recovery(&deployment, load);
    cr_expect_eq(admits ? load->fallback_denied : load->fallback_admitted, 0);
    cr_expect(sync_stats_of(deployment.maps[0]).reconnects > 0 &&
              sync_stats_of(deployment.maps[0]).errors > 0);
    expect_every_key_to_expire(deployment.redis);
}

Test(faults, while_redis_is_dead_allow_denies_nothing)
{
    survive_a_kill(HIGH_LIMIT "lease = off\non_unreachable = allow", true);
}

Test(faults, while_redis_is_dead_deny_admits_only_from_leases_and_credit)
{
    survive_a_kill(HIGH_LIMIT "overdraft = 5\non_unreachable = deny", false);
}

Test(faults, a_hung_redis_costs_each_process_one_timeout)
{
    struct deployment deployment = deployment_start(HOSTS, TIMEOUT, HIGH_LIMIT "lease = off");
    struct load *load = start_load(&deployment);

    test_redis_pause(deployment.redis);
    await_fallback(&deployment, load);
    pause_ms(5000); /* long enough for the connection to be dropped */
    test_redis_resume(deployment.redis);
    expect_recovery(&deployment, load);
    cr_expect_gt(load->slow, 0);
    expect_every_key_to_expire(deployment.redis);
}

Test(faults, leases_run_out_while_redis_hangs_and_resume_with_it)
{
    struct deployment deployment = deployment_start(HOSTS, TIMEOUT, HIGH_LIMIT);
    struct load *load = start_load(&deployment);

    test_redis_pause(deployment.redis);
    await_fallback(&deployment, load);
    test_redis_resume(deployment.redis);
    expect_recovery(&deployment, load);
}

Test(faults, flushing_the_data_or_the_scripts_fails_no_check)
{
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, HIGH_LIMIT "lease = 3");
    struct load *load = start_load(&deployment);

    for (int round = 0; round < 20; round++) {
        uint64_t before = load->done;
        test_redis_run(deployment.redis, round % 2 ? "FLUSHALL" : "SCRIPT FLUSH");
        AWAIT(load->done > before + 100);
    }
    expect_recovery(&deployment, load);
    cr_expect_eq(load->admitted, load->done);
    expect_every_key_to_expire(deployment.redis);
}

Test(faults, a_redis_out_of_memory_is_an_outage_that_leaves_no_key_without_an_expiry)
{
    struct deployment deployment =
        deployment_start(HOSTS, TIMEOUT, HIGH_LIMIT "lease = 3\noverdraft = 1");
    struct load *load = start_load(&deployment);

    test_redis_run(deployment.redis, "CONFIG SET maxmemory 1");
    await_fallback(&deployment, load);
    expect_every_key_to_expire(deployment.redis);
    test_redis_run(deployment.redis, "CONFIG SET maxmemory 0");
    expect_recovery(&deployment, load);
    expect_every_key_to_expire(deployment.redis);
}

Test(faults, hosts_follow_sentinel_when_the_primary_dies)
{
    struct test_sentinel group = test_sentinel_start(NULL);
    struct deployment deployment =
        deployment_start_on(group.url, HOSTS, TIMEOUT, HIGH_LIMIT "lease = 3");
    struct load *load = start_load(&deployment);

    test_redis_kill(group.primary);
    test_sentinel_await_failover(&group);
    expect_recovery(&deployment, load);
    cr_expect_gt(load->fallback_admitted, 0);
    cr_expect_gt(used_in_redis(group.primary, "key0"), 0);
    expect_every_key_to_expire(group.primary);
}

Test(faults, a_demoted_primary_answers_readonly_and_the_new_one_is_found)
{
    struct test_sentinel group = test_sentinel_start(NULL);
    struct deployment deployment =
        deployment_start_on(group.url, HOSTS, TIMEOUT, HIGH_LIMIT "lease = off");
    struct load *load = start_load(&deployment);

    test_sentinel_fail_over(&group);
    test_redis_run(group.replica, "REPLICAOF 127.0.0.1 %d", group.primary->port);
    double before = used_in_redis(group.primary, "key0");
    expect_recovery(&deployment, load);
    cr_expect_gt(used_in_redis(group.primary, "key0"), before);
}

Test(faults, resharding_fails_no_check_and_loses_no_charge)
{
    struct test_cluster cluster = test_cluster_start(NULL);
    struct deployment deployment =
        deployment_start_on(cluster.url, HOSTS, LONG_TIMEOUT, HIGH_LIMIT "lease = off");
    struct load *load = start_load(&deployment);
    void (*const steps[])(struct test_cluster *, int, int, int) = {
        test_cluster_begin_move, test_cluster_move_keys, test_cluster_end_move};
    double used = 0;
    char keys[LOAD_KEYS][16];
    int slots[LOAD_KEYS];

    for (int i = 0; i < LOAD_KEYS; i++) {
        snprintf(keys[i], sizeof keys[i], "key%d", i);
        slots[i] = test_cluster_slot(&cluster, redis_key_of(keys[i]).text);
        int to = (cluster.owners[slots[i]] + 1) % TEST_CLUSTER_NODES;
        for (size_t step = 0; step < COUNT_OF(steps); step++) {
            steps[step](&cluster, slots[i], slots[i], to);
            uint64_t before = load->done;
            AWAIT(load->done > before + 100);
        }
    }
    expect_recovery(&deployment, load);
    for (int i = 0; i < LOAD_KEYS; i++)
        used += used_in_redis(cluster.nodes[cluster.owners[slots[i]]], keys[i]);
    cr_expect(load->admitted == load->done && used == (double)load->done);
}

Test(faults, one_dead_node_of_a_cluster_costs_only_its_own_keys)
{
    struct test_cluster cluster = test_cluster_start(NULL);
    struct deployment deployment = deployment_start_on(
        cluster.url, 1, LONG_TIMEOUT, HIGH_LIMIT "lease = 5\non_unreachable = deny");

    test_redis_kill(cluster.nodes[1]);
    AWAIT(!sync_stats_of(deployment.maps[0]).is_reachable);
    for (char key[] = "a"; key[0] <= 'z'; key[0]++) {
        bool is_lost = cluster.owners[test_cluster_slot(&cluster, redis_key_of(key).text)] == 1;
        cr_expect_eq(check(deployment.p[0], key, 1).reason,
                     is_lost ? RATEMAP_REASON_UNREACHABLE : RATEMAP_REASON_OK);
    }
}

static void survive_syncers(int signal)
{
    struct deployment deployment = deployment_start(HOSTS, TIMEOUT, HIGH_LIMIT "lease = 3");
    struct load *load = start_load(&deployment);

    for (int host = 0; host < HOSTS; host++)
        kill(deployment.syncers[host], signal);
    await_fallback(&deployment, load);
    for (int host = 0; host < HOSTS; host++)
        start_syncer(deployment.maps[host]);
    expect_recovery(&deployment, load);
    for (int host = 0; host < HOSTS; host++)
        end_syncer(deployment.syncers[host], signal == SIGKILL ? SIGKILL : SIGTERM);
}

Test(faults, new_syncers_take_over_from_killed_ones)
{
    survive_syncers(SIGKILL);
}

Test(faults, new_syncers_take_over_from_stopped_ones)
{
    survive_syncers(SIGSTOP);
}

/* Redis runs the script after the syncer has dropped the connection. */
Test(faults, a_report_whose_reply_is_lost_is_sent_again_and_charged_once)
{
    struct deployment deployment = deployment_start(1, TIMEOUT, HIGH_LIMIT "overdraft = 5");

    test_redis_pause(deployment.redis);
    cr_assert_eq(check(deployment.p[0], "key", 3).reason, RATEMAP_REASON_OK);
    AWAIT(sync_stats_of(deployment.maps[0]).errors >= 3);
    test_redis_resume(deployment.redis);
    AWAIT(stats_of(deployment.p[0]).live_keys == 0);

    cr_expect_eq(sync_stats_of(deployment.maps[0]).calls, 2);
    cr_expect_eq(test_redis_info(deployment.redis, "cmdstat_hget:calls="), 2); /* one per report */
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 3);
}
