/* Leases: the admission bound, the number of calls to Redis, returned tokens and overdrafts. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "cluster/multi_host/load_generator.h"

DEPLOYMENT_SUITE(leases);

static bool can_be_leased(size_t algorithm)
{
    return algorithms[algorithm]->takes & TAKES_LEASES;
}

static void apply_to_all_hosts(const struct deployment *deployment, size_t algorithm, int count,
                               const char *more)
{
    char text[512];

    snprintf(text, sizeof text, "%s\n%s", algorithm_settings(algorithm, count, LONG_PERIOD).text,
             more);
    for (int host = 0; host < HOSTS; host++)
        deployment_apply(deployment, host, text);
}

static uint64_t calls_of(const struct deployment *deployment)
{
    uint64_t calls = 0;

    for (int host = 0; host < HOSTS && deployment->maps[host]; host++)
        calls += sync_stats_of(deployment->maps[host]).calls;
    return calls;
}

enum traffic_shape { EVEN, SKEWED, MOVING };

/* A host returns unused tokens within seconds, so the load continues until the quota is used. */
static void expect_the_quota_and_no_more(size_t algorithm, enum traffic_shape shape,
                                         uint64_t overdraft)
{
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, "limit = 1/s");
    char more[32];

    snprintf(more, sizeof more, "overdraft = %" PRIu64, overdraft);
    apply_to_all_hosts(&deployment, algorithm, 1000, more);
    struct load *load = load_start(&deployment, 1, 0, 0, 0);
    for (int round = 0; round < 12; round++) {
        load->busy_host = shape == EVEN ? -1 : shape == SKEWED ? 0 : round % HOSTS;
        load_run_checks(load, 250);
    }
    AWAIT((load_run_checks(load, 20), load->admitted >= 1000));
    load_run_checks(load, 1000);
    load_stop(load);
    cr_expect_leq(load->admitted, 1000 + HOSTS * overdraft, "algorithm %zu", algorithm);
    cr_expect_eq(load->admitted + load->denied, load->done);
    expect_every_key_to_expire(deployment.redis);
    for (int host = 0; host < HOSTS; host++)
        end_syncer(deployment.syncers[host], SIGTERM);
}

Test(leases, an_even_overload_gets_the_quota_and_no_more)
{
    FOR_ALGORITHMS (algorithm) {
        if (can_be_leased(algorithm))
            expect_the_quota_and_no_more(algorithm, EVEN, algorithm % 2 * 5);
    }
}

Test(leases, a_skewed_overload_gets_the_quota_and_no_more)
{
    FOR_ALGORITHMS (algorithm) {
        if (can_be_leased(algorithm))
            expect_the_quota_and_no_more(algorithm, SKEWED, (algorithm + 1) % 2 * 5);
    }
}

Test(leases, a_moving_overload_gets_the_quota_and_no_more)
{
    FOR_ALGORITHMS (algorithm) {
        if (can_be_leased(algorithm))
            expect_the_quota_and_no_more(algorithm, MOVING, algorithm % 2 * 50);
    }
}

Test(leases, half_the_limit_in_a_first_burst_is_all_admitted)
{
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, "limit = 1/s");

    FOR_ALGORITHMS (algorithm) {
        if (!can_be_leased(algorithm))
            continue;

        apply_to_all_hosts(&deployment, algorithm, 100, "");
        for (int host = 0; host < HOSTS; host++)
            cr_assert_eq(ratemap_reset(deployment.p[host], "key", 3), RATEMAP_OK);

        struct load *load = load_start(&deployment, 1, 0, 0, 0);
        load_run_checks(load, 50);
        load_stop(load);
        cr_expect_eq(load->admitted, 50, "algorithm %zu", algorithm);
    }
}

Test(leases, one_host_can_have_the_whole_limit_at_once)
{
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, WINDOW(100));

    cr_expect_eq(admitted_of(deployment.p[0], "key", 101), 100);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 100);
}

Test(leases, a_hot_key_takes_few_calls)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(1000000000));

    cr_expect_eq(admitted_of(deployment.p[0], "key", 100000), 100000);
    cr_expect_lt(calls_of(&deployment), 1000);

    uint64_t before = calls_of(&deployment);
    deployment_apply(&deployment, 0, WINDOW(1000000000) "lease = 50");
    cr_expect_eq(admitted_of(deployment.p[0], "other", 20000), 20000);
    cr_expect(calls_of(&deployment) - before <= 1000 &&
              calls_of(&deployment) - before >= 20000 / 51);
}

Test(leases, a_denied_key_takes_few_calls_and_gets_an_accurate_retry_after)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, "limit = 1/h\nburst = 5");

    cr_expect_eq(admitted_of(deployment.p[0], "key", 100000), 5);
    cr_expect_lt(calls_of(&deployment), 100);

    ratemap_decision one = check(deployment.p[0], "key", 1), two = check(deployment.p[0], "key", 2);
    cr_expect(one.reason == RATEMAP_REASON_LIMIT && one.remaining < 0.1 && one.limit == 5);
    cr_expect(one.retry_after_ns > SECONDS(3500) && one.retry_after_ns <= SECONDS(3600));
    cr_expect(two.retry_after_ns > SECONDS(7100) && two.retry_after_ns <= SECONDS(7200));
    cr_expect_eq(check(deployment.p[0], "key", 6).retry_after_ns, RATEMAP_NEVER);
    cr_expect_eq(check(deployment.p[0], "new", 6).reason, RATEMAP_REASON_TOO_COSTLY);
    cr_expect(check(deployment.p[0], "key", 0).allowed);
}

Test(leases, waiting_for_retry_after_is_enough_on_any_host)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, "limit = 10/s\nburst = 1");

    for (int round = 0; round < 4; round++) {
        ratemap_decision decision;
        while ((decision = check(deployment.p[round / 2], "key", 1)).allowed)
            continue;
        nanosleep(&(struct timespec){0, decision.retry_after_ns}, NULL);
        cr_expect(check(deployment.p[round % 2], "key", 1).allowed, "round %d", round);
    }
}

Test(leases, remaining_counts_available_tokens_as_unused)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(1000) "lease = 50");

    cr_assert_eq(check(deployment.p[0], "key", 1).remaining, 999);
    end_syncer(deployment.syncers[0], SIGKILL);
    for (int i = 2; i <= 40; i++)
        cr_assert_eq(check(deployment.p[0], "key", 1).remaining, 1000 - i, "check %d", i);
    cr_expect_eq(peek(deployment.p[0], "key", 1).remaining, 960);
    cr_expect_eq(peek(deployment.p[0], "key", 0).remaining, 960);
    cr_expect_eq(check(deployment.p[0], "key", 0.5).remaining, 959.5);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 51);
}

Test(leases, remaining_is_never_too_high_and_is_exact_between_refills)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(1000) "lease = 50");

    for (int i = 1; i <= 200; i++) {
        cr_assert_leq(check(deployment.p[0], "key", 1).remaining, 1000 - i, "check %d", i);
        AWAIT(peek(deployment.p[0], "key", 1).remaining == 1000 - i);
    }
    cr_expect_eq(check(deployment.p[0], "key", 800).remaining, 0);
}

Test(leases, unused_tokens_are_returned_and_the_slot_is_freed)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(1000) "lease = 50");

    cr_assert_eq(admitted_of(deployment.p[0], "key", 3), 3);
    AWAIT(stats_of(deployment.p[0]).live_keys == 0);

    ratemap_stats stats = stats_of(deployment.p[0]);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 3);
    cr_expect(stats.leases == 1 && stats.leased == 50 && stats.returned == 48 && stats.waited == 1);
    cr_expect_eq(ratemap_verify(deployment.maps[0], NULL, NULL, NULL), RATEMAP_OK);
}

Test(leases, a_key_that_is_seen_once_takes_one_call_and_no_lease)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(1000));

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    AWAIT(stats_of(deployment.p[0]).live_keys == 0);
    cr_expect(calls_of(&deployment) == 1 && stats_of(deployment.p[0]).leases == 0);
}

Test(leases, a_lease_ends_with_its_window_though_the_syncer_is_gone)
{
    struct deployment deployment = deployment_start_with_fake_clock(
        EPOCH + SECONDS(60) - 300 * (int64_t)NS_PER_MS,
        "algorithm = fixed-window\nlimit = 1000/m\nlease = 50\non_unreachable = deny");

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    end_syncer(deployment.syncers[0], SIGKILL);
    cr_assert_eq(stats_of(deployment.p[0]).leased, 50);
    pause_ms(500);
    cr_expect_eq(check(deployment.p[0], "key", 1).reason, RATEMAP_REASON_UNREACHABLE);
}

Test(leases, an_overdraft_admits_a_cold_key_at_once_and_is_charged_later)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(1000) "overdraft = 5");

    test_redis_pause(deployment.redis);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 5), 5);
    cr_expect(stats_of(deployment.p[0]).waited == 0 && stats_of(deployment.p[0]).overdrawn == 5);
    test_redis_resume(deployment.redis);
    AWAIT(stats_of(deployment.p[0]).live_keys == 0);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 5);
}

Test(leases, an_exhausted_key_gets_no_second_overdraft_after_being_idle)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, WINDOW(10) "overdraft = 5");

    cr_assert_eq(admitted_of(deployment.p[0], "key", 10), 10);
    AWAIT(used_in_redis(deployment.redis, "key") == 10);
    int beyond = admitted_of(deployment.p[1], "key", 20);
    cr_expect(beyond >= 1 && beyond <= 5);
    pause_ms(3500);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 20) + admitted_of(deployment.p[1], "key", 20),
                 0);
    cr_expect_eq(peek(deployment.p[1], "key", 1).debt, beyond);
}

Test(leases, keys_without_a_slot_are_still_limited)
{
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, WINDOW(3) "keys = 1");
    struct load *load = load_start(&deployment, 100, 0, 0, 0);

    AWAIT((load_run_checks(load, 1000), load->admitted >= 300));
    load_run_checks(load, 1000);
    load_stop(load);
    cr_expect_eq(load->admitted, 300);
    cr_expect_eq(stats_of(deployment.p[0]).evicted + stats_of(deployment.p[0]).fallback, 0);
}

Test(leases, a_reset_applies_locally_at_once_and_on_other_hosts_soon)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, WINDOW(10));

    cr_assert_eq(admitted_of(deployment.p[0], "key", 20) + admitted_of(deployment.p[1], "key", 20),
                 10);
    cr_assert_eq(ratemap_reset(deployment.p[0], "key", 3), RATEMAP_OK);
    cr_expect_eq(peek(deployment.p[0], "key", 1).remaining, 10);
    AWAIT(check(deployment.p[1], "key", 1).allowed);
}

Test(leases, a_reset_discards_the_leased_tokens)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(100) "lease = 20");

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    cr_assert_eq(ratemap_reset(deployment.p[0], "key", 3), RATEMAP_OK);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 200), 100);
}

Test(leases, a_reset_forgets_the_demand_so_that_no_lease_starves_another_host)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, WINDOW(100));

    cr_assert_eq(admitted_of(deployment.p[0], "key", 100), 100);
    cr_assert_eq(ratemap_reset(deployment.p[0], "key", 3), RATEMAP_OK);
    cr_assert(check(deployment.p[0], "key", 1).allowed);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 1);
    cr_expect_eq(admitted_of(deployment.p[1], "key", 100), 99);
}

Test(leases, a_refund_stops_at_zero_and_a_charge_goes_into_debt)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(100) "lease = 20");
    ratemap_decision decision;

    cr_assert_eq(admitted_of(deployment.p[0], "key", 5), 5);
    cr_expect(ratemap_refund(deployment.p[0], "key", 3, 2, &decision) == RATEMAP_OK &&
              decision.remaining == 97);
    cr_expect(ratemap_refund(deployment.p[0], "key", 3, 50, &decision) == RATEMAP_OK &&
              decision.remaining == 100);
    cr_expect(ratemap_charge(deployment.p[0], "key", 3, 4, &decision) == RATEMAP_OK &&
              decision.remaining == 96);
    cr_expect(ratemap_charge(deployment.p[0], "key", 3, 106, &decision) == RATEMAP_OK &&
              decision.debt == 10);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 5), 0);
    cr_expect(ratemap_charge(deployment.p[0], "key", 3, 1, &decision) == RATEMAP_OK &&
              decision.debt == 11);
    cr_expect_eq(ratemap_refund(deployment.p[0], "key", 3, 14, NULL), RATEMAP_OK);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 5), 3);
}
