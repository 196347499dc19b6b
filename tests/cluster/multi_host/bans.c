/* Bans of keys in a cluster policy, and networks that are banned or allowed on every host. */
#include <signal.h>

#include "cluster/multi_host/record_fixture.h"
#include "support/http_request.h"

DEPLOYMENT_SUITE(bans);

#define BANNING(steps) WINDOW(3) "ban = " steps "\n"
#define ROUTE          "[route all]\nmatch = /*\napply = p by header:x-key\n"

static void await_ban(const struct deployment *deployment, const char *key, bool is_banned)
{
    for (int host = 0; has_host(deployment, host); host++)
        AWAIT((info_of(deployment, host, key).ban_left_ns != 0) == is_banned);
}

static ratemap_decision request_from(const struct deployment *deployment, int host,
                                     const char *peer)
{
    ratemap_decision decision;

    cr_assert_geq(check_request(deployment->maps[host],
                                REQUEST(.peer = peer, .headers = {"x-key: key"}), &decision),
                  0);
    return decision;
}

TEST_BOTH_WAYS(bans, an_operators_ban_holds_on_every_host_until_any_of_them_lifts_it)
{
    struct deployment deployment =
        deployment_start(3, LONG_TIMEOUT, joined(lease, WINDOW(1000)).text);

    spend(&deployment, "key", 30);
    set_record(&deployment, 0, "key",
               (ratemap_record){.type = RATEMAP_RECORD_BAN, .reason = "a b\nc"});
    await_ban(&deployment, "key", true);
    for (int host = 0; has_host(&deployment, host); host++) {
        ratemap_decision decision = check(deployment.p[host], "key", 1);

        cr_expect(decision.reason == RATEMAP_REASON_BANNED &&
                  decision.retry_after_ns == RATEMAP_NEVER);
        cr_expect_str_eq(info_of(&deployment, host, "key").ban_reason, "a b\nc");
    }
    cr_assert_eq(clear_record(&deployment, 2, "key", KEY_BAN), 1);
    await_ban(&deployment, "key", false);
    expect_exactly(&deployment, "key", 970);
}

Test(bans, a_ban_has_the_same_time_left_on_every_host_whatever_the_clock_of_redis)
{
    struct deployment deployment =
        deployment_start_with_fake_clock(EPOCH - DAYS(1000), UNLEASED(3));

    deployment_start_host(&deployment, 1, UNLEASED(3));
    set_record(&deployment, 0, "key",
               (ratemap_record){.type = RATEMAP_RECORD_BAN, .duration_ns = DAYS(2)});
    await_ban(&deployment, "key", true);
    cr_expect_float_eq((double)info_of(&deployment, 1, "key").ban_left_ns / (double)DAYS(1), 2,
                       0.01);
}

/* A cost that can never fit is denied with no wait, so its ban lasts for just the step. */
TEST_BOTH_WAYS(bans, the_next_ban_takes_the_next_step_on_any_host)
{
    struct deployment deployment =
        deployment_start(2, LONG_TIMEOUT, joined(lease, BANNING("2s, 1h, 1d")).text);

    cr_expect_eq(check(deployment.p[0], "key", 4).retry_after_ns, SECONDS(2));
    AWAIT(count_records(&deployment, 1, RATEMAP_RECORD_BAN) == 1);
    await_ban(&deployment, "key", false);
    cr_expect_eq(check(deployment.p[1], "key", 4).retry_after_ns, SECONDS(3600));
    await_ban(&deployment, "key", true);
    cr_expect_gt(check(deployment.p[0], "key", 1).retry_after_ns, SECONDS(3000));
    cr_expect(stats_of(deployment.p[0]).bans_started == 1 &&
              stats_of(deployment.p[1]).bans_started == 1);
}

static void expect_to_be_let_back_in(const char *lease, bool is_by_reset)
{
    struct deployment deployment =
        deployment_start(2, LONG_TIMEOUT, joined(lease, BANNING("1h, 1d")).text);

    cr_assert(check(deployment.p[0], "key", 3).allowed);
    cr_assert_eq(check(deployment.p[0], "key", 1).reason, RATEMAP_REASON_BANNED);
    await_ban(&deployment, "key", true);
    if (is_by_reset)
        cr_assert_eq(ratemap_reset(deployment.p[1], "key", 3), RATEMAP_OK);
    else
        cr_assert_eq(clear_record(&deployment, 1, "key", KEY_BAN), 1);
    await_records(&deployment, RATEMAP_RECORD_BAN, 0);
    cr_expect(check(deployment.p[0], "key", 3).allowed);
    cr_expect_eq(check(deployment.p[0], "key", 4).retry_after_ns, SECONDS(3600));
}

TEST_BOTH_WAYS(bans, a_reset_on_another_host_ends_an_automatic_ban_and_its_steps)
{
    expect_to_be_let_back_in(lease, true);
}

TEST_BOTH_WAYS(bans, an_unban_on_another_host_also_resets_the_usage)
{
    expect_to_be_let_back_in(lease, false);
}

/* The longer a key has been exhausted, the longer its denial is cached, up to a second. */
Test(bans, a_denial_that_was_cached_before_an_unban_starts_no_new_ban)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, BANNING("1h"));

    cr_assert_eq(admitted_of(deployment.p[0], "key", 4), 3);
    await_ban(&deployment, "key", true);
    for (int i = 0; i < 2; i++) {
        uint64_t calls = sync_stats_of(deployment.maps[0]).calls;

        pause_ms(300);
        AWAIT(info_of(&deployment, 0, "key").ban_left_ns != 0 &&
              sync_stats_of(deployment.maps[0]).calls > calls);
    }
    clear_record(&deployment, 1, "key", KEY_BAN);
    await_records(&deployment, RATEMAP_RECORD_BAN, 0);
    cr_expect(check(deployment.p[0], "key", 1).allowed);
}

TEST_BOTH_WAYS(bans, one_unban_on_another_host_lifts_the_bans_of_a_key_and_its_client)
{
    struct deployment deployment = deployment_start(
        2, LONG_TIMEOUT, joined(lease, BANNING("1h") "ban_scope = client\n" ROUTE).text);

    for (int is_by_address = 0; is_by_address < 2; is_by_address++) {
        AWAIT(request_from(&deployment, 0, "192.0.2.7").reason == RATEMAP_REASON_BANNED);
        await_records(&deployment, RATEMAP_RECORD_BAN, 2);
        cr_expect_str_eq(ratemap_policy_name(request_from(&deployment, 1, "192.0.2.7").policy),
                         RATEMAP_CLIENT_BAN);
        cr_expect_eq(is_by_address
                         ? clear_record(&deployment, 1, "192.0.2.7", NETWORK(RATEMAP_RECORD_BAN))
                         : clear_record(&deployment, 1, "key", KEY_BAN),
                     2);
        await_records(&deployment, RATEMAP_RECORD_BAN, 0);
        cr_expect(request_from(&deployment, 0, "192.0.2.7").allowed);
    }
}

static void await_permanent_ban(const struct deployment *deployment, const char *key)
{
    await_synced(deployment);
    for (int host = 0; has_host(deployment, host); host++)
        AWAIT(info_of(deployment, host, key).ban_left_ns == RATEMAP_NEVER);
}

/* The automatic ban is always the later one, but either may reach Redis first. */
Test(bans, an_automatic_ban_does_not_replace_an_operators_longer_one)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, BANNING("1h"));

    end_syncer(deployment.syncers[0], SIGTERM);
    set_record(&deployment, 0, "sent second", KEY_BAN);
    cr_assert_eq(check(deployment.p[1], "sent second", 4).retry_after_ns, SECONDS(3600));
    AWAIT(record_stats_of(deployment.maps[1]).unsynced == 0);
    deployment.syncers[0] = start_syncer(deployment.maps[0]);
    await_permanent_ban(&deployment, "sent second");

    end_syncer(deployment.syncers[1], SIGTERM);
    set_record(&deployment, 0, "sent first", KEY_BAN);
    AWAIT(record_stats_of(deployment.maps[0]).unsynced == 0);
    cr_assert_eq(check(deployment.p[1], "sent first", 4).retry_after_ns, SECONDS(3600));
    end_syncer(deployment.syncers[0], SIGTERM);
    start_syncer(deployment.maps[1]);
    await_permanent_ban(&deployment, "sent first");
}

Test(bans, a_host_that_missed_an_unban_does_not_bring_the_ban_back)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, BANNING("1h"));

    set_record(&deployment, 0, "key", KEY_BAN);
    await_permanent_ban(&deployment, "key");
    end_syncer(deployment.syncers[0], SIGTERM);
    clear_record(&deployment, 1, "key", KEY_BAN);
    AWAIT(record_stats_of(deployment.maps[1]).unsynced == 0);
    cr_assert_eq(clear_record(&deployment, 1, "key", KEY_BAN), 0); /* waits for its removal */
    cr_assert_eq(check(deployment.p[1], "key", 4).retry_after_ns, SECONDS(3600));
    AWAIT(record_stats_of(deployment.maps[1]).unsynced == 0);
    start_syncer(deployment.maps[0]);
    AWAIT(info_of(&deployment, 0, "key").ban_left_ns > 0);
}

Test(bans, an_unban_holds_if_an_automatic_ban_follows_before_it_is_sent)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, BANNING("1h"));

    set_record(&deployment, 0, "key", KEY_BAN);
    await_ban(&deployment, "key", true);
    end_syncer(deployment.syncers[1], SIGTERM);
    clear_record(&deployment, 1, "key", KEY_BAN);
    cr_assert_eq(check(deployment.p[1], "key", 4).retry_after_ns, SECONDS(3600));
    start_syncer(deployment.maps[1]);
    AWAIT(info_of(&deployment, 0, "key").ban_left_ns > 0);
}

TEST_BOTH_WAYS(bans, during_a_fallback_bans_hold_but_none_starts)
{
    struct deployment deployment =
        deployment_start(1, LONG_TIMEOUT, joined(lease, BANNING("1h")).text);

    cr_assert_eq(check(deployment.p[0], "early", 4).reason, RATEMAP_REASON_BANNED);
    test_redis_kill(deployment.redis);
    AWAIT(!sync_stats_of(deployment.maps[0]).is_reachable);
    cr_expect_eq(check(deployment.p[0], "early", 1).reason, RATEMAP_REASON_BANNED);
    cr_expect_eq(admitted_of(deployment.p[0], "late", 10), 3);
    cr_expect_eq(count_records(&deployment, 0, RATEMAP_RECORD_BAN), 1);
}

Test(bans, networks_are_banned_and_allowed_on_every_host)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, UNLEASED(100) ROUTE);
    ratemap_record own = {sizeof own, RATEMAP_RECORD_BAN, .key = {"203.0.113.9", 11}};

    cr_assert_eq(ratemap_record_set(deployment.maps[0], &own, NULL), RATEMAP_OK);
    set_record(&deployment, 0, "192.0.2.0/24", NETWORK(RATEMAP_RECORD_BAN));
    set_record(&deployment, 0, "2001:db8::/32", NETWORK(RATEMAP_RECORD_BAN));
    set_record(&deployment, 0, "192.0.2.8", NETWORK(RATEMAP_RECORD_ALLOW));
    AWAIT(count_records(&deployment, 1, 0) == 3);
    cr_expect_eq(request_from(&deployment, 1, "192.0.2.7").reason, RATEMAP_REASON_BANNED);
    cr_expect_eq(request_from(&deployment, 1, "2001:db8:1::7").reason, RATEMAP_REASON_BANNED);
    cr_expect(request_from(&deployment, 1, "192.0.2.8").allowed);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 0);
    cr_expect(request_from(&deployment, 1, "203.0.113.9").allowed);

    clear_record(&deployment, 1, "192.0.2.8", NETWORK(RATEMAP_RECORD_ALLOW));
    AWAIT(request_from(&deployment, 0, "192.0.2.8").reason == RATEMAP_REASON_BANNED);
    clear_record(&deployment, 1, "192.0.2.0/24", NETWORK(RATEMAP_RECORD_BAN));
    AWAIT(request_from(&deployment, 0, "192.0.2.8").allowed);
}
