/* Overrides of a cluster policy. */
#include <math.h>

#include "cluster/multi_host/record_fixture.h"

DEPLOYMENT_SUITE(overrides);

static void override_and_await(const struct deployment *deployment, int host, const char *key,
                               int count)
{
    set_record(deployment, host, key, OVERRIDE(long_limit(count).text));
    await_limit(deployment, key, count);
}

static void carry_usage_over(const char *lease, size_t algorithm)
{
    struct deployment deployment = deployment_start(
        2, LONG_TIMEOUT, joined(lease, algorithm_settings(algorithm, 20, LONG_PERIOD).text).text);

    spend(&deployment, "key", 2);
    override_and_await(&deployment, 0, "key", 6);
    expect_exactly(&deployment, "key", 4);
    override_and_await(&deployment, 1, "key", 12);
    expect_exactly(&deployment, "key", 6);
    cr_assert_eq(clear_record(&deployment, 0, "key", OVERRIDE(NULL)), 1);
    await_limit(&deployment, "key", 20);
    expect_exactly(&deployment, "key", 8);
    override_and_await(&deployment, 0, "key", 50);
    expect_exactly(&deployment, "key", 30);
    expect_exactly(&deployment, "other", 20);
}

TEST_BOTH_WAYS(overrides, a_token_bucket_keeps_its_usage_through_every_change)
{
    carry_usage_over(lease, ALGORITHM_token_bucket);
}

TEST_BOTH_WAYS(overrides, a_fixed_window_keeps_its_usage_through_every_change)
{
    carry_usage_over(lease, ALGORITHM_fixed_window);
}

TEST_BOTH_WAYS(overrides, a_first_request_window_keeps_its_usage_through_every_change)
{
    carry_usage_over(lease, ALGORITHM_anchored_window);
}

TEST_BOTH_WAYS(overrides, a_sliding_counter_keeps_its_usage_through_every_change)
{
    carry_usage_over(lease, ALGORITHM_sliding_counter);
}

Test(overrides, a_sliding_log_keeps_its_usage_through_every_change)
{
    carry_usage_over("lease = off\n", ALGORITHM_sliding_log);
}

Test(overrides, a_leaky_bucket_delays_by_the_rate_of_the_override)
{
    struct deployment deployment = deployment_start_with_fake_clock(
        EPOCH, "lease = off\nalgorithm = leaky-bucket\nlimit = 1/m\nqueue = 5");

    deployment_start_host(&deployment, 1,
                          "lease = off\nalgorithm = leaky-bucket\nlimit = 1/m\nqueue = 5");
    cr_expect_eq(check(deployment.p[0], "key", 1).delay_ns, 0);
    set_record(&deployment, 0, "key", OVERRIDE("6/m"));
    await_records(&deployment, RATEMAP_RECORD_OVERRIDE, 1);
    cr_expect_eq(check(deployment.p[1], "key", 1).delay_ns, SECONDS(10));
    clear_record(&deployment, 1, "key", OVERRIDE(NULL));
    await_records(&deployment, RATEMAP_RECORD_OVERRIDE, 0);
    cr_expect_eq(check(deployment.p[0], "key", 1).delay_ns, SECONDS(120));
    expect_exactly(&deployment, "key", 3);
}

TEST_BOTH_WAYS(overrides, usage_carries_over_when_an_override_expires)
{
    struct deployment deployment =
        deployment_start(2, LONG_TIMEOUT, joined(lease, "limit = 20/" LONG_PERIOD).text);
    struct settings limit = long_limit(5);

    override_and_await(&deployment, 0, "key", 5);
    expect_exactly(&deployment, "key", 5);
    set_record(&deployment, 0, "key",
               (ratemap_record){.type = RATEMAP_RECORD_OVERRIDE,
                                .limit = limit.text,
                                .duration_ns = SECONDS(1)});
    await_limit(&deployment, "key", 20);
    expect_exactly(&deployment, "key", 15);
}

Test(overrides, a_lease_from_before_a_lower_limit_is_not_spent)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, WINDOW(100000));

    cr_assert_eq(admitted_of(deployment.p[1], "key", 1000), 1000);
    set_record(&deployment, 0, "key", OVERRIDE(long_limit(1003).text));
    await_records(&deployment, RATEMAP_RECORD_OVERRIDE, 1);
    expect_exactly(&deployment, "key", 3);
}

Test(overrides, a_key_with_an_override_is_leased)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(5));

    override_and_await(&deployment, 0, "key", 1000000);
    cr_assert_eq(admitted_of(deployment.p[0], "key", 5000), 5000);
    cr_expect_lt(sync_stats_of(deployment.maps[0]).calls, 500);
}

TEST_BOTH_WAYS(overrides, an_unlimited_key_is_not_charged)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, joined(lease, WINDOW(5)).text);

    spend(&deployment, "key", 2);
    set_record(
        &deployment, 0, "key",
        (ratemap_record){.type = RATEMAP_RECORD_OVERRIDE, .flags = RATEMAP_RECORD_UNLIMITED});
    await_limit(&deployment, "key", INFINITY);
    cr_expect_eq(admitted_of(deployment.p[1], "key", 100), 100);
    clear_record(&deployment, 1, "key", OVERRIDE(NULL));
    await_limit(&deployment, "key", 5);
    expect_exactly(&deployment, "key", 3);
}

TEST_BOTH_WAYS(overrides, the_fallback_is_a_share_of_the_override)
{
    struct deployment deployment =
        deployment_start(2, LONG_TIMEOUT, joined(lease, WINDOW(10)).text);

    override_and_await(&deployment, 0, "key", 40);
    test_redis_kill(deployment.redis);
    for (int host = 0; has_host(&deployment, host); host++) {
        AWAIT(!sync_stats_of(deployment.maps[host]).is_reachable);
        cr_expect_eq(admitted_of(deployment.p[host], "key", 50), 20);
        cr_expect_eq(admitted_of(deployment.p[host], "other", 50), 5);
    }
}
