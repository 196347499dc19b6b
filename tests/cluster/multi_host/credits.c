/* Credits of a cluster policy. */
#include <pthread.h>
#include <signal.h>

#include "cluster/multi_host/record_fixture.h"
#include "control/lock.h"

DEPLOYMENT_SUITE(credits);

static struct deployment start(int hosts, const char *lease)
{
    return deployment_start(hosts, LONG_TIMEOUT, joined(lease, WINDOW(10)).text);
}

static void grant_and_await(const struct deployment *deployment, int host, double amount,
                            double left)
{
    set_record(deployment, host, "key", CREDIT(amount));
    await_credit(deployment, "key", left);
}

struct spender {
    ratemap_policy *policy;
    int admitted;
    pthread_t thread;
};

static void *check_often(void *argument)
{
    struct spender *spender = argument;

    for (int i = 0; i < 200; i++)
        spender->admitted += ratemap_check(spender->policy, "key", 3, 1, NULL) == RATEMAP_OK;
    return NULL;
}

TEST_BOTH_WAYS(credits, racing_hosts_spend_a_credit_exactly_once)
{
    struct deployment deployment = start(HOSTS, lease);
    struct spender spenders[2 * HOSTS];
    int admitted = 0;

    expect_exactly(&deployment, "key", 10);
    grant_and_await(&deployment, 0, 300, 300);
    for (size_t i = 0; i < COUNT_OF(spenders); i++) {
        spenders[i] = (struct spender){.policy = deployment.p[i % HOSTS]};
        cr_assert_eq(pthread_create(&spenders[i].thread, NULL, check_often, &spenders[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(spenders); i++) {
        pthread_join(spenders[i].thread, NULL);
        admitted += spenders[i].admitted;
    }
    cr_expect_eq(admitted, 300);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 10);
    await_credit(&deployment, "key", 0);
}

TEST_BOTH_WAYS(credits, credit_is_spent_last_and_refunded_first)
{
    struct deployment deployment = start(2, lease);

    grant_and_await(&deployment, 0, 5, 5);
    cr_expect_eq(peek(deployment.p[1], "key", 1).remaining, 15);
    cr_expect_eq(check(deployment.p[1], "key", 16).reason, RATEMAP_REASON_TOO_COSTLY);
    cr_expect_eq(check(deployment.p[1], "key", 12).remaining, 3);
    await_credit(&deployment, "key", 3);
    cr_assert_geq(ratemap_refund(deployment.p[0], "key", 3, 3, NULL), 0);
    await_credit(&deployment, "key", 5);
    expect_exactly(&deployment, "key", 6);
}

TEST_BOTH_WAYS(credits, a_reset_does_not_bring_spent_credit_back)
{
    struct deployment deployment = start(2, lease);

    grant_and_await(&deployment, 0, 5, 5);
    cr_assert(check(deployment.p[0], "key", 13).allowed);
    cr_assert_eq(ratemap_reset(deployment.p[1], "key", 3), RATEMAP_OK);
    expect_exactly(&deployment, "key", 12);
}

TEST_BOTH_WAYS(credits, a_credit_expires_on_every_host)
{
    struct deployment deployment = start(2, lease);

    set_record(
        &deployment, 0, "key",
        (ratemap_record){.type = RATEMAP_RECORD_CREDIT, .amount = 5, .duration_ns = SECONDS(3)});
    await_credit(&deployment, "key", 5);
    await_records(&deployment, RATEMAP_RECORD_CREDIT, 0);
    expect_exactly(&deployment, "key", 10);
    grant_and_await(&deployment, 1, 2, 2);
    expect_exactly(&deployment, "key", 2);
}

/* Without syncers, no host can hear of another's grant first. */
static void grant_on_all_at_once(struct deployment *deployment, double amount)
{
    for (int host = 0; has_host(deployment, host); host++)
        end_syncer(deployment->syncers[host], SIGTERM);
    for (int host = 0; has_host(deployment, host); host++)
        set_record(deployment, host, "key", CREDIT(amount));
    for (int host = 0; has_host(deployment, host); host++)
        deployment->syncers[host] = start_syncer(deployment->maps[host]);
}

TEST_BOTH_WAYS(credits, simultaneous_grants_add_up)
{
    struct deployment deployment = start(HOSTS, lease);

    grant_on_all_at_once(&deployment, 5);
    await_credit(&deployment, "key", 20);
    spend(&deployment, "key", 18);
    grant_on_all_at_once(&deployment, 3);
    await_synced(&deployment);
    for (int host = 0; has_host(&deployment, host); host++)
        set_record(&deployment, host, "key", CREDIT(1));
    await_synced(&deployment);
    expect_exactly(&deployment, "key", 28);
}

static struct locked_map lock_host(const struct deployment *deployment, int host)
{
    struct locked_map locked;
    ratemap_error error;

    cr_assert(map_lock(deployment->maps[host], 30 * NS_PER_SECOND, &locked, &error), "%s",
              error.message);
    return locked;
}

/* While the region is locked, its syncer serves checks but merges nothing. */
Test(credits, what_is_spent_before_two_grants_are_merged_is_not_spent_again)
{
    struct deployment deployment = start(2, "lease = off\n");

    end_syncer(deployment.syncers[1], SIGTERM);
    set_record(&deployment, 0, "key", CREDIT(5));
    AWAIT(record_stats_of(deployment.maps[0]).unsynced == 0);
    set_record(&deployment, 1, "key", CREDIT(7));

    struct locked_map locked = lock_host(&deployment, 1);
    start_syncer(deployment.maps[1]);
    cr_assert_eq(check(deployment.p[1], "key", 14).reason, RATEMAP_REASON_OK);
    map_unlock(&locked);
    await_credit(&deployment, "key", 8);
    expect_exactly(&deployment, "key", 8);
}

Test(credits, a_grant_whose_reply_is_lost_counts_once)
{
    struct deployment deployment = start(2, "lease = off\n");
    struct locked_map locked;
    int granted = 0;

    /* The syncer must not have seen the reply by the time that the region is locked. */
    for (;; map_unlock(&locked)) {
        grant_and_await(&deployment, 0, 1, ++granted);
        await_synced(&deployment);
        set_record(&deployment, 0, "key", CREDIT(1));
        granted++;
        locked = lock_host(&deployment, 0);
        if (record_stats_of(deployment.maps[0]).unsynced == 1)
            break;
    }
    AWAIT(info_of(&deployment, 1, "key").credit == granted);
    end_syncer(deployment.syncers[0], SIGKILL);
    map_unlock(&locked);

    set_record(&deployment, 1, "key", CREDIT(10));
    AWAIT(record_stats_of(deployment.maps[1]).unsynced == 0);
    set_record(&deployment, 0, "key", CREDIT(100));
    start_syncer(deployment.maps[0]);
    await_synced(&deployment);
    await_credit(&deployment, "key", granted + 110);
}

Test(credits, a_grant_right_after_a_clear_does_not_bring_the_old_credit_back)
{
    struct deployment deployment = start(2, "lease = off\n");

    grant_and_await(&deployment, 0, 50, 50);
    end_syncer(deployment.syncers[1], SIGTERM);
    cr_assert_eq(clear_record(&deployment, 1, "key", CREDIT(0)), 1);
    set_record(&deployment, 1, "key", CREDIT(3));
    start_syncer(deployment.maps[1]);
    await_credit(&deployment, "key", 3);
    expect_exactly(&deployment, "key", 13);
}

Test(credits, a_grant_by_a_host_that_missed_a_clear_keeps_only_its_own_amount)
{
    struct deployment deployment = start(2, "lease = off\n");

    grant_and_await(&deployment, 0, 50, 50);
    end_syncer(deployment.syncers[1], SIGTERM);
    clear_record(&deployment, 0, "key", CREDIT(0));
    AWAIT(record_stats_of(deployment.maps[0]).unsynced == 0);
    set_record(&deployment, 1, "key", CREDIT(3));
    start_syncer(deployment.maps[1]);
    await_credit(&deployment, "key", 3);
}

Test(credits, an_unsent_grant_that_has_expired_does_not_end_a_later_one)
{
    struct deployment deployment = start(2, "lease = off\n");

    end_syncer(deployment.syncers[1], SIGTERM);
    set_record(&deployment, 0, "key", CREDIT(5));
    set_record(&deployment, 1, "key",
               (ratemap_record){.type = RATEMAP_RECORD_CREDIT, .amount = 7, .duration_ns = 1000});
    AWAIT(record_stats_of(deployment.maps[0]).unsynced == 0);
    start_syncer(deployment.maps[1]);
    await_synced(&deployment);
    await_credit(&deployment, "key", 5);
}

Test(credits, redis_keeps_what_is_spent_for_as_long_as_a_later_grant_extends_the_credit)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, "lease = off\nlimit = 10/s");
    ratemap_record credit = {.type = RATEMAP_RECORD_CREDIT, .amount = 5, .duration_ns = DAYS(1)};

    set_record(&deployment, 0, "key", credit);
    await_synced(&deployment);
    cr_assert(check(deployment.p[0], "key", 15).allowed);
    credit.duration_ns = DAYS(7);
    set_record(&deployment, 0, "key", credit);
    AWAIT(test_redis_number(deployment.redis, "TTL %s", redis_key_of("key").text) >
          DAYS(6) / SECONDS(1));
}

TEST_BOTH_WAYS(credits, spent_credit_stays_spent_when_redis_loses_its_data)
{
    struct deployment deployment = start(2, lease);

    grant_and_await(&deployment, 0, 5, 5);
    cr_assert(check(deployment.p[0], "key", 13).allowed);
    await_credit(&deployment, "key", 2);
    test_redis_run(deployment.redis, "FLUSHALL");
    expect_exactly(&deployment, "key", 12);
}

TEST_BOTH_WAYS(credits, a_fallback_spends_no_credit)
{
    struct deployment deployment = start(1, lease);

    grant_and_await(&deployment, 0, 5, 5);
    test_redis_kill(deployment.redis);
    AWAIT(!sync_stats_of(deployment.maps[0]).is_reachable);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 20), 10);
    test_redis_restart(deployment.redis);
    AWAIT(sync_stats_of(deployment.maps[0]).is_reachable);
    expect_exactly(&deployment, "key", 15);
}
