/* Faults under load. A check that waits out `timeout` counts as slow; the benchmark measures by how
 * little it then overruns.
 */
#include <signal.h>
#include <stdio.h>

#include "cluster/multi_host/load_generator.h"

SITE_SUITE(faults);

#define TIMEOUT   "timeout = 1s"
#define SLOW_NS   (900 * (int64_t)NS_PER_MS)
#define LOAD_KEYS 4
#define AMPLE     WINDOW(100000000)

static struct load *start_load(const struct site *site)
{
    struct load *load = load_start(site, LOAD_KEYS, 1000, NO_BUDGET, SLOW_NS);

    AWAIT(load->admitted > 200);
    return load;
}

static bool all_are(const struct site *site, bool is_reachable)
{
    for (int host = 0; host < HOSTS; host++) {
        if (sync_stats_of(site->maps[host]).is_reachable != is_reachable)
            return false;
    }
    return true;
}

static void await_fallback(const struct site *site, const struct load *load)
{
    AWAIT(all_are(site, false) && load->admitted_anyway + load->denied_anyway > 1000);
}

/* Each process may have waited out one timeout, and no more. */
static void expect_recovery(const struct site *site, struct load *load)
{
    uint64_t counted = 0;

    AWAIT(all_are(site, true));
    for (int host = 0; host < HOSTS; host++) {
        load->regular[host] = 0;
        AWAIT(load->regular[host] > 100);
    }
    load_stop(load);
    for (int host = 0; host < HOSTS; host++)
        counted += stats_of(site->p[host]).fallback;
    cr_expect_eq(counted, load->admitted_anyway + load->denied_anyway);
    cr_expect_leq(load->slow, (uint64_t)LOAD_PROCESSES);
    cr_expect_eq(load->denied, 0);
}

static void survive_a_kill(const char *policy, bool admits)
{
    struct site site = site_start(HOSTS, TIMEOUT, policy);
    struct load *load = start_load(&site);

    test_redis_kill(site.redis);
    await_fallback(&site, load);
    test_redis_restart(site.redis);
    expect_recovery(&site, load);
    cr_expect_eq(admits ? load->denied_anyway : load->admitted_anyway, 0);
    cr_expect(sync_stats_of(site.maps[0]).reconnects > 0 && sync_stats_of(site.maps[0]).errors > 0);
    expect_every_key_to_expire(site.redis);
}

Test(faults, while_redis_is_dead_allow_denies_nothing)
{
    survive_a_kill(AMPLE "lease = off\non_unreachable = allow", true);
}

Test(faults, while_redis_is_dead_deny_admits_only_from_leases_and_credit)
{
    survive_a_kill(AMPLE "overdraft = 5\non_unreachable = deny", false);
}

Test(faults, a_hung_redis_costs_each_process_one_timeout)
{
    struct site site = site_start(HOSTS, TIMEOUT, AMPLE "lease = off");
    struct load *load = start_load(&site);

    test_redis_pause(site.redis);
    await_fallback(&site, load);
    pause_ms(5000); /* past the dropping of the connection */
    test_redis_resume(site.redis);
    expect_recovery(&site, load);
    cr_expect_gt(load->slow, 0);
    expect_every_key_to_expire(site.redis);
}

Test(faults, leases_run_out_while_redis_hangs_and_resume_with_it)
{
    struct site site = site_start(HOSTS, TIMEOUT, AMPLE);
    struct load *load = start_load(&site);

    test_redis_pause(site.redis);
    await_fallback(&site, load);
    test_redis_resume(site.redis);
    expect_recovery(&site, load);
}

Test(faults, flushing_the_data_or_the_scripts_fails_no_check)
{
    struct site site = site_start(HOSTS, PATIENT, AMPLE "lease = 3");
    struct load *load = start_load(&site);

    for (int round = 0; round < 20; round++) {
        uint64_t before = load->done;
        test_redis_run(site.redis, round % 2 ? "FLUSHALL" : "SCRIPT FLUSH");
        AWAIT(load->done > before + 100);
    }
    expect_recovery(&site, load);
    cr_expect_eq(load->admitted, load->done);
    expect_every_key_to_expire(site.redis);
}

Test(faults, a_redis_out_of_memory_is_an_outage_that_leaves_no_key_without_an_expiry)
{
    struct site site = site_start(HOSTS, TIMEOUT, AMPLE "lease = 3\noverdraft = 1");
    struct load *load = start_load(&site);

    test_redis_run(site.redis, "CONFIG SET maxmemory 1");
    await_fallback(&site, load);
    expect_every_key_to_expire(site.redis);
    test_redis_run(site.redis, "CONFIG SET maxmemory 0");
    expect_recovery(&site, load);
    expect_every_key_to_expire(site.redis);
}

Test(faults, hosts_follow_sentinel_when_the_primary_dies)
{
    struct test_sentinel group = test_sentinel_start(NULL);
    struct site site = site_on(group.url, HOSTS, TIMEOUT, AMPLE "lease = 3");
    struct load *load = start_load(&site);

    test_redis_kill(group.primary);
    test_sentinel_await_failover(&group);
    expect_recovery(&site, load);
    cr_expect_gt(load->admitted_anyway, 0);
    cr_expect_gt(used_in_redis(group.primary, "key0"), 0);
    expect_every_key_to_expire(group.primary);
}

Test(faults, a_demoted_primary_answers_readonly_and_the_new_one_is_found)
{
    struct test_sentinel group = test_sentinel_start(NULL);
    struct site site = site_on(group.url, HOSTS, TIMEOUT, AMPLE "lease = off");
    struct load *load = start_load(&site);

    test_sentinel_fail_over(&group);
    test_redis_run(group.replica, "REPLICAOF 127.0.0.1 %d", group.primary->port);
    double before = used_in_redis(group.primary, "key0");
    expect_recovery(&site, load);
    cr_expect_gt(used_in_redis(group.primary, "key0"), before);
}

Test(faults, resharding_fails_no_check_and_loses_no_charge)
{
    struct test_cluster cluster = test_cluster_start(NULL);
    struct site site = site_on(cluster.url, HOSTS, PATIENT, AMPLE "lease = off");
    struct load *load = start_load(&site);
    void (*const steps[])(struct test_cluster *, int, int, int) = {
        test_cluster_begin_move, test_cluster_move_keys, test_cluster_end_move};
    double used = 0;
    char keys[LOAD_KEYS][8];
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
    expect_recovery(&site, load);
    for (int i = 0; i < LOAD_KEYS; i++)
        used += used_in_redis(cluster.nodes[cluster.owners[slots[i]]], keys[i]);
    cr_expect(load->admitted == load->done && used == (double)load->done);
}

Test(faults, one_dead_node_of_a_cluster_costs_only_its_own_keys)
{
    struct test_cluster cluster = test_cluster_start(NULL);
    struct site site = site_on(cluster.url, 1, PATIENT, AMPLE "lease = 5\non_unreachable = deny");

    test_redis_kill(cluster.nodes[1]);
    AWAIT(!sync_stats_of(site.maps[0]).is_reachable);
    for (char key[] = "a"; key[0] <= 'z'; key[0]++) {
        bool is_lost = cluster.owners[test_cluster_slot(&cluster, redis_key_of(key).text)] == 1;
        cr_expect_eq(check(site.p[0], key, 1).reason,
                     is_lost ? RATEMAP_REASON_UNREACHABLE : RATEMAP_REASON_OK);
    }
}

static void survive_syncers(int signal)
{
    struct site site = site_start(HOSTS, TIMEOUT, AMPLE "lease = 3");
    struct load *load = start_load(&site);

    for (int host = 0; host < HOSTS; host++)
        kill(site.syncers[host], signal);
    await_fallback(&site, load);
    for (int host = 0; host < HOSTS; host++)
        start_syncer(site.maps[host]);
    expect_recovery(&site, load);
    for (int host = 0; host < HOSTS; host++)
        end_syncer(site.syncers[host], signal == SIGKILL ? SIGKILL : SIGTERM);
}

Test(faults, new_syncers_take_over_from_killed_ones)
{
    survive_syncers(SIGKILL);
}

Test(faults, new_syncers_take_over_from_stopped_ones)
{
    survive_syncers(SIGSTOP);
}

/* Redis runs the script after the syncer has given the connection up. */
Test(faults, a_report_whose_reply_is_lost_is_sent_again_and_charged_once)
{
    struct site site = site_start(1, TIMEOUT, AMPLE "overdraft = 5");

    test_redis_pause(site.redis);
    cr_assert_eq(check(site.p[0], "key", 3).reason, RATEMAP_REASON_OK);
    AWAIT(sync_stats_of(site.maps[0]).errors >= 3);
    test_redis_resume(site.redis);
    AWAIT(used_in_redis(site.redis, "key") > 0 && stats_of(site.p[0]).live_keys == 0);

    cr_expect_eq(sync_stats_of(site.maps[0]).calls, 2);
    cr_expect_eq(test_redis_info(site.redis, "cmdstat_hmget:calls="), 2);
    cr_expect_eq(used_in_redis(site.redis, "key"), 3);
}
