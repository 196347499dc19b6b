/* Records reach every host and stay there, whatever happens to the hosts or to Redis. */
#include <signal.h>
#include <stdio.h>

#include "cluster/multi_host/record_fixture.h"

DEPLOYMENT_SUITE(record_sync);

#define BANNING WINDOW(10) "ban = 1h\n"
#define RECORDS "ratemap:v1:records"

/* The line of release 1.0's manual, which no later release may need more than. */
#define MINIMAL_USER                                                                               \
    "user ratemap on >s3same ~ratemap:v1:* +eval +evalsha +time +hget +hmget +hgetall +hset "      \
    "+hdel +del +pexpire"
#define MINIMAL_LOGIN "user = ratemap\npassword = s3same"

#define EACH_KIND 6

static void set_operators_records(const struct deployment *deployment, int host)
{
    set_record(deployment, host, "override", OVERRIDE(long_limit(20).text));
    set_record(deployment, host, "credit", CREDIT(5));
    set_record(deployment, host, "banned", KEY_BAN);
    set_record(deployment, host, "192.0.2.0/24", NETWORK(RATEMAP_RECORD_BAN));
    set_record(deployment, host, "198.51.100.0/24", NETWORK(RATEMAP_RECORD_ALLOW));
}

static void set_each_kind(const struct deployment *deployment, int host)
{
    set_operators_records(deployment, host);
    cr_assert_eq(check(deployment->p[host], "automatic", 11).reason, RATEMAP_REASON_BANNED);
}

static void expect_each_kind(const struct deployment *deployment)
{
    await_records(deployment, 0, EACH_KIND);
    await_synced(deployment);
    for (int host = 0; has_host(deployment, host); host++) {
        AWAIT(sync_stats_of(deployment->maps[host]).is_reachable);
        cr_expect_eq(peek(deployment->p[host], "override", 1).remaining, 20);
        cr_expect_eq(peek(deployment->p[host], "credit", 1).remaining, 15);
        cr_expect_eq(peek(deployment->p[host], "banned", 1).reason, RATEMAP_REASON_BANNED);
        cr_expect_eq(peek(deployment->p[host], "automatic", 1).reason, RATEMAP_REASON_BANNED);
        cr_expect_eq(count_records(deployment, host, RATEMAP_RECORD_ALLOW), 1);
    }
}

static struct deployment start_with_each_kind(const char *policy)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, policy);

    set_each_kind(&deployment, 0);
    expect_each_kind(&deployment);
    return deployment;
}

/* Host 0 has read the whole log once it has a record that host 1 sets now. */
static void await_catching_up(const struct deployment *deployment)
{
    set_record(deployment, 1, "marker", KEY_BAN);
    AWAIT(info_of(deployment, 0, "marker").ban_left_ns != 0);
    clear_record(deployment, 0, "marker", KEY_BAN);
    AWAIT(info_of(deployment, 1, "marker").ban_left_ns == 0);
}

TEST_BOTH_WAYS(record_sync, a_host_that_joins_or_restarts_with_a_new_region_gets_the_records)
{
    struct settings policy = joined(lease, BANNING);
    struct deployment deployment = start_with_each_kind(policy.text);

    await_catching_up(&deployment);
    end_syncer(deployment.syncers[0], SIGKILL);
    end_syncer(deployment.syncers[1], SIGKILL);
    for (int host = 0; host < 3; host++)
        deployment_start_host(&deployment, host, policy.text);
    expect_each_kind(&deployment);
}

static struct settings with_snapshot(const char *lease, const char *region)
{
    struct settings policy;

    snprintf(policy.text, sizeof policy.text,
             "%s" BANNING "[ratemap]\nregion = %s\nsnapshot = %s\n", lease, scratch_path(region),
             scratch_path("snapshot"));
    return policy;
}

TEST_BOTH_WAYS(record_sync, a_snapshot_adds_no_grant_twice_and_undoes_no_later_change)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, joined(lease, BANNING).text);

    end_syncer(deployment.syncers[0], SIGTERM);
    deployment_start_host(&deployment, 0, with_snapshot(lease, "first").text);
    set_each_kind(&deployment, 0);
    set_record(&deployment, 0, "changed", OVERRIDE(long_limit(30).text));
    set_record(&deployment, 0, "cleared", KEY_BAN);
    await_synced(&deployment);
    end_syncer(deployment.syncers[0], SIGTERM);
    set_record(&deployment, 0, "unsent", CREDIT(7));
    cr_assert_eq(ratemap_save(deployment.maps[0], NULL, NULL), RATEMAP_OK);

    deployment.syncers[0] = start_syncer(deployment.maps[0]);
    await_records(&deployment, 0, EACH_KIND + 3);
    end_syncer(deployment.syncers[0], SIGKILL);
    set_record(&deployment, 1, "changed", OVERRIDE(long_limit(40).text));
    clear_record(&deployment, 1, "cleared", KEY_BAN);
    set_record(&deployment, 1, "unsent", CREDIT(1));
    AWAIT(record_stats_of(deployment.maps[1]).unsynced == 0);

    deployment_start_host(&deployment, 0, with_snapshot(lease, "second").text);
    await_catching_up(&deployment);
    await_limit(&deployment, "changed", 40);
    await_credit(&deployment, "unsent", 8);
    clear_record(&deployment, 0, "changed", OVERRIDE(NULL));
    clear_record(&deployment, 0, "unsent", CREDIT(0));
    expect_each_kind(&deployment);
}

Test(record_sync, a_snapshot_restores_the_records_to_an_empty_redis)
{
    struct deployment deployment =
        deployment_start(1, LONG_TIMEOUT, with_snapshot("", "first").text);

    set_each_kind(&deployment, 0);
    await_synced(&deployment);
    cr_assert_eq(ratemap_save(deployment.maps[0], NULL, NULL), RATEMAP_OK);
    end_syncer(deployment.syncers[0], SIGKILL);
    test_redis_restart(deployment.redis);
    deployment_start_host(&deployment, 0, with_snapshot("", "second").text);
    deployment_start_host(&deployment, 1, BANNING);
    expect_each_kind(&deployment);
}

TEST_BOTH_WAYS(record_sync, a_new_leader_sends_and_receives_what_the_old_one_did_not)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, joined(lease, BANNING).text);

    end_syncer(deployment.syncers[0], SIGKILL);
    set_operators_records(&deployment, 0);
    check(deployment.p[1], "automatic", 11);
    start_syncer(deployment.maps[0]);
    expect_each_kind(&deployment);
}

TEST_BOTH_WAYS(record_sync, records_survive_an_apply_that_moves_them)
{
    struct deployment deployment = start_with_each_kind(joined(lease, BANNING).text);

    for (int host = 0; has_host(&deployment, host); host++)
        deployment_apply(&deployment, host,
                         joined(lease, BANNING "keys = 500\n[ratemap]\nmax_records = 50\n").text);
    await_catching_up(&deployment);
    expect_each_kind(&deployment);
}

Test(record_sync, a_host_gets_the_records_of_a_policy_once_it_shares_that_policy)
{
    const char *other = "lease = off\nlimit = 1/s\n[policy q]\nlimit = 10/d\n";
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, other);

    deployment_apply(&deployment, 0, joined(other, "scope = cluster").text);
    for (int host = 0; has_host(&deployment, host); host++)
        deployment.p[host] = ratemap_find(deployment.maps[host], "q");
    set_record(&deployment, 0, "key", OVERRIDE("20/d"));
    set_record(&deployment, 0, "192.0.2.7", NETWORK(RATEMAP_RECORD_BAN));
    await_records(&deployment, RATEMAP_RECORD_BAN, 1);
    cr_expect_eq(count_records(&deployment, 1, RATEMAP_RECORD_OVERRIDE), 0);
    deployment_apply(&deployment, 1, joined(other, "scope = cluster").text);
    await_limit(&deployment, "key", 20);
}

TEST_BOTH_WAYS(record_sync, records_that_are_set_during_an_outage_are_sent_after_it)
{
    struct deployment deployment = deployment_start(2, "timeout = 1s", joined(lease, BANNING).text);

    check(deployment.p[1], "automatic", 11);
    await_records(&deployment, 0, 1);
    test_redis_pause(deployment.redis);
    AWAIT(!sync_stats_of(deployment.maps[0]).is_reachable);
    set_operators_records(&deployment, 0);
    cr_expect_eq(record_stats_of(deployment.maps[0]).unsynced, EACH_KIND - 1);
    test_redis_resume(deployment.redis);
    expect_each_kind(&deployment);
}

TEST_BOTH_WAYS(record_sync, the_hosts_restore_the_records_that_redis_has_lost)
{
    struct settings policy = joined(lease, BANNING);
    struct deployment deployment = start_with_each_kind(policy.text);

    test_redis_restart(deployment.redis);
    deployment_start_host(&deployment, 2, policy.text);
    expect_each_kind(&deployment);
    test_redis_run(deployment.redis, "FLUSHALL");
    deployment_start_host(&deployment, 3, policy.text);
    expect_each_kind(&deployment);
}

Test(record_sync, the_hosts_restore_the_latest_changes_after_a_failover_has_lost_them)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, BANNING);

    set_record(&deployment, 0, "override", OVERRIDE(long_limit(15).text));
    await_synced(&deployment);

    redisReply *old = test_redis_command(deployment.redis, "DUMP " RECORDS);
    set_each_kind(&deployment, 0);
    await_limit(&deployment, "override", 20);
    expect_each_kind(&deployment);
    test_redis_run(deployment.redis, "RESTORE " RECORDS " 0 %b REPLACE", old->str, old->len);
    freeReplyObject(old);
    deployment_start_host(&deployment, 2, BANNING);
    await_limit(&deployment, "override", 20);
    expect_each_kind(&deployment);
}

static void import_overrides(const struct deployment *deployment, int host, int keys, int count)
{
    ratemap_record model = {sizeof model, RATEMAP_RECORD_OVERRIDE, .policy = deployment->p[host]};
    FILE *file = fopen(scratch_path("overrides"), "w");

    cr_assert_not_null(file);
    for (int i = 0; i < keys; i++)
        fprintf(file, "key%d %s\n", i, long_limit(count + i).text);
    fclose(file);
    cr_assert_eq(
        ratemap_record_import(deployment->maps[host], &model, scratch_path("overrides"), NULL),
        keys);
}

static void await_overrides(const struct deployment *deployment, int keys, int count)
{
    for (int i = 0; i < keys; i++) {
        char key[16];

        snprintf(key, sizeof key, "key%d", i);
        await_limit(deployment, key, count + i);
    }
}

/* The second import leaves the first blocks of the log empty. */
Test(record_sync, thousands_of_records_arrive_whole_and_are_stored_once)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, WINDOW(10));

    import_overrides(&deployment, 0, 3000, 100);
    await_records(&deployment, 0, 3000);
    import_overrides(&deployment, 1, 3000, 200);
    await_synced(&deployment);
    deployment_start_host(&deployment, 2, WINDOW(10));
    await_overrides(&deployment, 3000, 200);
    cr_expect_eq(test_redis_number(deployment.redis, "HGET " RECORDS " last"), 6000);
    cr_expect_lt(test_redis_number(deployment.redis, "HLEN " RECORDS), 2 * 3000 + 20);
}

Test(record_sync, redis_deletes_a_cleared_record_after_31_days)
{
    struct deployment deployment = deployment_start_with_fake_clock(EPOCH, WINDOW(10));

    set_record(&deployment, 0, "cleared", KEY_BAN);
    clear_record(&deployment, 0, "cleared", KEY_BAN);
    await_synced(&deployment);
    for (int days = 30; days <= 32; days += 2) {
        set_redis_clock(EPOCH + DAYS(days));
        set_record(&deployment, 0, "other", KEY_BAN);
        await_synced(&deployment);
        cr_expect_eq(test_redis_number(deployment.redis, "HEXISTS " RECORDS " 1"), days == 30);
    }
}

static void count_full_table(const char *message, void *count)
{
    *(_Atomic int *)count += strstr(message, "cannot store a record from another host") &&
                             strstr(message, "max_records = 5");
}

Test(record_sync, a_host_with_a_full_table_logs_it_once_and_catches_up_when_it_has_room)
{
    const char *small = WINDOW(10) "[ratemap]\nmax_records = 5\n";
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(10));
    static _Atomic int logged;

    import_overrides(&deployment, 0, 6, 100);
    deployment.maps[1] = open_text("%s", policy_file_text(&deployment, small).text);
    deployment.p[1] = ratemap_find(deployment.maps[1], "p");

    ratemap_record own = {sizeof own, RATEMAP_RECORD_BAN, .key = {"192.0.2.7", 9}};
    ratemap_sync_options options = {sizeof options, .report = count_full_table,
                                    .context = (void *)&logged};
    cr_assert_eq(ratemap_record_set(deployment.maps[1], &own, NULL), RATEMAP_OK);
    cr_assert_eq(ratemap_sync_start(deployment.maps[1], &options, NULL), RATEMAP_OK);
    AWAIT(logged > 0);
    cr_expect_eq(count_records(&deployment, 1, RATEMAP_RECORD_OVERRIDE), 4);

    cr_assert_eq(ratemap_record_clear(deployment.maps[1], &own, NULL), 1);
    AWAIT(count_records(&deployment, 1, RATEMAP_RECORD_OVERRIDE) == 5);
    deployment_apply(&deployment, 1, WINDOW(10) "[ratemap]\nmax_records = 6\n");
    await_overrides(&deployment, 6, 100);
    cr_expect_eq(logged, 1);
}

Test(record_sync, records_work_on_redis_cluster_while_their_slot_moves)
{
    struct test_cluster cluster = test_cluster_start(NULL);
    struct deployment deployment = deployment_start_on(cluster.url, 2, LONG_TIMEOUT, BANNING);
    int slot = test_cluster_slot(&cluster, RECORDS),
        to = (cluster.owners[slot] + 1) % TEST_CLUSTER_NODES;

    set_each_kind(&deployment, 0);
    expect_each_kind(&deployment);
    test_cluster_begin_move(&cluster, slot, slot, to);
    test_cluster_move_keys(&cluster, slot, slot, to);
    await_catching_up(&deployment);
    test_cluster_end_move(&cluster, slot, slot, to);
    deployment_start_host(&deployment, 2, BANNING);
    expect_each_kind(&deployment);
}

TEST_BOTH_WAYS(record_sync, the_minimal_acl_of_release_1_0_is_enough)
{
    struct test_redis *redis =
        test_redis_start(&(struct test_redis_options){.password = "word", .config = MINIMAL_USER});
    struct deployment deployment = deployment_start_on(
        redis->url, 2, LONG_TIMEOUT "\n" MINIMAL_LOGIN, joined(lease, BANNING).text);

    set_each_kind(&deployment, 0);
    await_catching_up(&deployment);
    expect_each_kind(&deployment);
    cr_expect(check(deployment.p[1], "credit", 15).allowed);
    cr_expect_eq(ratemap_reset(deployment.p[0], "credit", 6), RATEMAP_OK);
    for (int host = 0; has_host(&deployment, host); host++)
        cr_expect_eq(sync_stats_of(deployment.maps[host]).errors, 0);
}

/* A poll only reads, so it must not stand in for the probe. */
Test(record_sync, an_idle_host_notices_that_redis_rejects_writes)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(10));

    test_redis_run(deployment.redis, "CONFIG SET maxmemory 1");
    AWAIT(!sync_stats_of(deployment.maps[0]).is_reachable);
}
