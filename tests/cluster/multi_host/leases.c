#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "cluster/multi_host/load_generator.h"

SITE_SUITE(leases);

static bool can_be_leased(size_t algorithm)
{
    return algorithms[algorithm]->takes & TAKES_LEASES;
}

static void give_everybody(const struct site *site, size_t algorithm, int count, const char *more)
{
    char text[512];

    snprintf(text, sizeof text, "%s\n%s", algorithm_settings(algorithm, count, ENDLESS).text, more);
    for (int host = 0; host < HOSTS; host++)
        site_apply(site, host, text);
}

static uint64_t calls_of(const struct site *site)
{
    uint64_t calls = 0;

    for (int host = 0; host < HOSTS && site->maps[host]; host++)
        calls += sync_stats_of(site->maps[host]).calls;
    return calls;
}

enum shape { EVEN, SKEWED, MOVING };

/* Tokens that one host holds come back within seconds, so the offer goes on until they have. */
static void expect_the_quota_and_no_more(size_t algorithm, enum shape shape, uint64_t overdraft)
{
    struct site site = site_start(HOSTS, PATIENT, "limit = 1/s");
    char more[32];

    snprintf(more, sizeof more, "overdraft = %" PRIu64, overdraft);
    give_everybody(&site, algorithm, 1000, more);
    struct load *load = load_start(&site, 1, 0, 0, 0);
    for (int round = 0; round < 12; round++) {
        load->busy_host = shape == EVEN ? -1 : shape == SKEWED ? 0 : round % HOSTS;
        load_spend(load, 250);
    }
    AWAIT((load_spend(load, 20), load->admitted >= 1000));
    load_spend(load, 1000);
    load_stop(load);
    cr_expect_leq(load->admitted, 1000 + HOSTS * overdraft, "algorithm %zu", algorithm);
    cr_expect_eq(load->admitted + load->denied, load->done);
    expect_every_key_to_expire(site.redis);
    for (int host = 0; host < HOSTS; host++)
        end_syncer(site.syncers[host], SIGTERM);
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
    struct site site = site_start(HOSTS, PATIENT, "limit = 1/s");

    FOR_ALGORITHMS (algorithm) {
        if (!can_be_leased(algorithm))
            continue;

        give_everybody(&site, algorithm, 100, "");
        for (int host = 0; host < HOSTS; host++)
            cr_assert_eq(ratemap_reset(site.p[host], "key", 3), RATEMAP_OK);

        struct load *load = load_start(&site, 1, 0, 0, 0);
        load_spend(load, 50);
        load_stop(load);
        cr_expect_eq(load->admitted, 50, "algorithm %zu", algorithm);
    }
}

Test(leases, one_host_can_have_the_whole_limit_at_once)
{
    struct site site = site_start(HOSTS, PATIENT, WINDOW(100));

    cr_expect_eq(admitted_of(site.p[0], "key", 101), 100);
    cr_expect_eq(used_in_redis(site.redis, "key"), 100);
}

Test(leases, a_hot_key_takes_few_calls)
{
    struct site site = site_start(1, PATIENT, WINDOW(1000000000));

    cr_expect_eq(admitted_of(site.p[0], "key", 100000), 100000);
    cr_expect_lt(calls_of(&site), 1000);

    uint64_t before = calls_of(&site);
    site_apply(&site, 0, WINDOW(1000000000) "lease = 50");
    cr_expect_eq(admitted_of(site.p[0], "other", 20000), 20000);
    cr_expect(calls_of(&site) - before <= 1000 && calls_of(&site) - before >= 20000 / 51);
}

Test(leases, a_denied_key_takes_fewer_and_is_told_the_true_wait)
{
    struct site site = site_start(1, PATIENT, "limit = 1/h\nburst = 5");

    cr_expect_eq(admitted_of(site.p[0], "key", 100000), 5);
    cr_expect_lt(calls_of(&site), 100);

    ratemap_decision one = check(site.p[0], "key", 1), two = check(site.p[0], "key", 2);
    cr_expect(one.reason == RATEMAP_REASON_LIMIT && one.remaining < 0.1 && one.limit == 5);
    cr_expect(one.retry_after_ns > SECONDS(3500) && one.retry_after_ns <= SECONDS(3600));
    cr_expect(two.retry_after_ns > SECONDS(7100) && two.retry_after_ns <= SECONDS(7200));
    cr_expect_eq(check(site.p[0], "key", 6).retry_after_ns, RATEMAP_NEVER);
    cr_expect_eq(check(site.p[0], "new", 6).reason, RATEMAP_REASON_TOO_COSTLY);
    cr_expect(check(site.p[0], "key", 0).allowed);
}

Test(leases, waiting_for_retry_after_is_enough_on_any_host)
{
    struct site site = site_start(2, PATIENT, "limit = 10/s\nburst = 1");

    for (int round = 0; round < 4; round++) {
        ratemap_decision decision;
        while ((decision = check(site.p[round / 2], "key", 1)).allowed)
            continue;
        nanosleep(&(struct timespec){0, decision.retry_after_ns}, NULL);
        cr_expect(check(site.p[round % 2], "key", 1).allowed, "round %d", round);
    }
}

Test(leases, remaining_counts_the_tokens_at_hand_as_unused)
{
    struct site site = site_start(1, PATIENT, WINDOW(1000) "lease = 50");

    cr_assert_eq(check(site.p[0], "key", 1).remaining, 999);
    end_syncer(site.syncers[0], SIGKILL);
    for (int i = 2; i <= 40; i++)
        cr_assert_eq(check(site.p[0], "key", 1).remaining, 1000 - i, "check %d", i);
    cr_expect_eq(peek(site.p[0], "key", 1).remaining, 960);
    cr_expect_eq(peek(site.p[0], "key", 0).remaining, 960);
    cr_expect_eq(check(site.p[0], "key", 0.5).remaining, 959.5);
    cr_expect_eq(used_in_redis(site.redis, "key"), 51);
}

Test(leases, remaining_is_never_too_high_and_is_exact_between_refills)
{
    struct site site = site_start(1, PATIENT, WINDOW(1000) "lease = 50");

    for (int i = 1; i <= 200; i++) {
        cr_assert_leq(check(site.p[0], "key", 1).remaining, 1000 - i, "check %d", i);
        AWAIT(peek(site.p[0], "key", 1).remaining == 1000 - i);
    }
    cr_expect_eq(check(site.p[0], "key", 800).remaining, 0);
}

Test(leases, unused_tokens_go_back_and_the_slot_is_freed)
{
    struct site site = site_start(1, PATIENT, WINDOW(1000) "lease = 50");

    cr_assert_eq(admitted_of(site.p[0], "key", 3), 3);
    AWAIT(stats_of(site.p[0]).live_keys == 0);

    ratemap_stats stats = stats_of(site.p[0]);
    cr_expect_eq(used_in_redis(site.redis, "key"), 3);
    cr_expect(stats.leases == 1 && stats.leased == 50 && stats.returned == 48 && stats.waited == 1);
    cr_expect_eq(ratemap_verify(site.maps[0], NULL, NULL, NULL), RATEMAP_OK);
}

Test(leases, a_key_that_is_seen_once_takes_one_call_and_no_lease)
{
    struct site site = site_start(1, PATIENT, WINDOW(1000));

    cr_assert(check(site.p[0], "key", 1).allowed);
    AWAIT(stats_of(site.p[0]).live_keys == 0);
    cr_expect(calls_of(&site) == 1 && stats_of(site.p[0]).leases == 0);
}

Test(leases, a_lease_ends_with_its_window_though_the_syncer_is_gone)
{
    struct site site = site_start_stopped(
        EPOCH + SECONDS(60) - 300 * (int64_t)NS_PER_MS,
        "algorithm = fixed-window\nlimit = 1000/m\nlease = 50\non_unreachable = deny");

    cr_assert(check(site.p[0], "key", 1).allowed);
    end_syncer(site.syncers[0], SIGKILL);
    cr_assert_eq(stats_of(site.p[0]).leased, 50);
    pause_ms(500);
    cr_expect_eq(check(site.p[0], "key", 1).reason, RATEMAP_REASON_UNREACHABLE);
}

Test(leases, an_overdraft_admits_a_cold_key_at_once_and_is_charged_later)
{
    struct site site = site_start(1, PATIENT, WINDOW(1000) "overdraft = 5");

    test_redis_pause(site.redis);
    cr_expect_eq(admitted_of(site.p[0], "key", 5), 5);
    cr_expect(stats_of(site.p[0]).waited == 0 && stats_of(site.p[0]).overdrawn == 5);
    test_redis_resume(site.redis);
    AWAIT(stats_of(site.p[0]).live_keys == 0);
    cr_expect_eq(used_in_redis(site.redis, "key"), 5);
}

Test(leases, a_spent_key_gets_no_second_overdraft_however_long_it_rests)
{
    struct site site = site_start(2, PATIENT, WINDOW(10) "overdraft = 5");

    cr_assert_eq(admitted_of(site.p[0], "key", 10), 10);
    AWAIT(used_in_redis(site.redis, "key") == 10);
    int beyond = admitted_of(site.p[1], "key", 20);
    cr_expect(beyond >= 1 && beyond <= 5);
    pause_ms(3500);
    cr_expect_eq(admitted_of(site.p[0], "key", 20) + admitted_of(site.p[1], "key", 20), 0);
    cr_expect_eq(peek(site.p[1], "key", 1).debt, beyond);
}

Test(leases, keys_that_find_no_slot_are_limited_all_the_same)
{
    struct site site = site_start(HOSTS, PATIENT, WINDOW(3) "keys = 1");
    struct load *load = load_start(&site, 100, 0, 0, 0);

    AWAIT((load_spend(load, 1000), load->admitted >= 300));
    load_spend(load, 1000);
    load_stop(load);
    cr_expect_eq(load->admitted, 300);
    cr_expect_eq(stats_of(site.p[0]).evicted + stats_of(site.p[0]).fallback, 0);
}

Test(leases, a_reset_frees_the_key_here_at_once_and_elsewhere_soon)
{
    struct site site = site_start(2, PATIENT, WINDOW(10));

    cr_assert_eq(admitted_of(site.p[0], "key", 20) + admitted_of(site.p[1], "key", 20), 10);
    cr_assert_eq(ratemap_reset(site.p[0], "key", 3), RATEMAP_OK);
    cr_expect_eq(peek(site.p[0], "key", 1).remaining, 10);
    AWAIT(check(site.p[1], "key", 1).allowed);
}

Test(leases, a_reset_forgets_the_tokens_at_hand_too)
{
    struct site site = site_start(1, PATIENT, WINDOW(100) "lease = 20");

    cr_assert(check(site.p[0], "key", 1).allowed);
    cr_assert_eq(ratemap_reset(site.p[0], "key", 3), RATEMAP_OK);
    cr_expect_eq(admitted_of(site.p[0], "key", 200), 100);
}

Test(leases, a_reset_forgets_the_demand_so_that_no_lease_starves_another_host)
{
    struct site site = site_start(2, PATIENT, WINDOW(100));

    cr_assert_eq(admitted_of(site.p[0], "key", 100), 100);
    cr_assert_eq(ratemap_reset(site.p[0], "key", 3), RATEMAP_OK);
    cr_assert(check(site.p[0], "key", 1).allowed);
    cr_expect_eq(used_in_redis(site.redis, "key"), 1);
    cr_expect_eq(admitted_of(site.p[1], "key", 100), 99);
}

Test(leases, a_refund_stops_at_zero_and_a_charge_goes_into_debt)
{
    struct site site = site_start(1, PATIENT, WINDOW(100) "lease = 20");
    ratemap_decision decision;

    cr_assert_eq(admitted_of(site.p[0], "key", 5), 5);
    cr_expect(ratemap_refund(site.p[0], "key", 3, 2, &decision) == RATEMAP_OK &&
              decision.remaining == 97);
    cr_expect(ratemap_refund(site.p[0], "key", 3, 50, &decision) == RATEMAP_OK &&
              decision.remaining == 100);
    cr_expect(ratemap_charge(site.p[0], "key", 3, 4, &decision) == RATEMAP_OK &&
              decision.remaining == 96);
    cr_expect(ratemap_charge(site.p[0], "key", 3, 106, &decision) == RATEMAP_OK &&
              decision.debt == 10);
    cr_expect_eq(admitted_of(site.p[0], "key", 5), 0);
    cr_expect(ratemap_charge(site.p[0], "key", 3, 1, &decision) == RATEMAP_OK &&
              decision.debt == 11);
    cr_expect_eq(ratemap_refund(site.p[0], "key", 3, 14, NULL), RATEMAP_OK);
    cr_expect_eq(admitted_of(site.p[0], "key", 5), 3);
}
