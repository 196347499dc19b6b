/* `apply` on cluster policies. */
#include <stdio.h>

#include "cluster/multi_host/load_generator.h"

SITE_SUITE(changes);

Test(changes, a_raised_limit_frees_a_refused_key_at_once)
{
    struct site site = site_start_stopped(EPOCH, "limit = 10/m");

    cr_assert_eq(admitted_of(site.p[0], "key", 20), 10);
    site_apply(&site, 0, "limit = 15/m");
    cr_expect_eq(admitted_of(site.p[0], "key", 20), 5);
}

Test(changes, a_lowered_limit_recalls_the_leases)
{
    struct site site = site_start_stopped(EPOCH, "limit = 100/m\nlease = 40");

    cr_assert(check(site.p[0], "key", 1).allowed);
    site_apply(&site, 0, "limit = 5/m");
    AWAIT(stats_of(site.p[0]).returned == 40);
    cr_expect_eq(admitted_of(site.p[0], "key", 20), 4);
}

Test(changes, leases_go_back_before_their_table_is_dropped)
{
    struct site site = site_start_stopped(EPOCH, "limit = 100/m\nlease = 40");

    cr_assert(check(site.p[0], "key", 1).allowed);
    site_apply(&site, 0, "limit = 100/m\nlease = 40\nkeys = 500");
    AWAIT(used_in_redis(site.redis, "key") == 1);

    cr_assert(check(site.p[0], "key", 1).allowed);
    cr_expect_eq(stats_of(site.p[0]).leases, 2);
    site_apply(&site, 0, "limit = 100/m\nlease = off");
    AWAIT(used_in_redis(site.redis, "key") == 2);
}

Test(changes, a_report_after_a_change_is_not_taken_for_one_from_before)
{
    struct site site = site_start_stopped(EPOCH, "limit = 100/m\noverdraft = 5");

    cr_assert(check(site.p[0], "key", 3).allowed);
    site_apply(&site, 0, "limit = 100/m\noverdraft = 5\nkeys = 500");
    cr_assert(check(site.p[0], "key", 4).allowed);
    AWAIT(stats_of(site.p[0]).live_keys == 0);
    cr_expect_eq(stats_of(site.p[0]).overdrawn, 7);
    cr_expect_eq(used_in_redis(site.redis, "key"), 7);
}

Test(changes, a_log_keeps_its_times_under_a_lower_limit)
{
    struct site site =
        site_start_stopped(EPOCH, "lease = off\nalgorithm = sliding-log\nlimit = 4/10s");

    for (int second = 0; second < 4; second++, set_redis_clock(EPOCH + SECONDS(second)))
        cr_assert(check(site.p[0], "key", 1).allowed);
    site_apply(&site, 0, "lease = off\nalgorithm = sliding-log\nlimit = 2/10s");
    cr_expect_eq(check(site.p[0], "key", 1).retry_after_ns, SECONDS(8));
}

Test(changes, what_a_key_has_used_carries_between_any_two_algorithms_and_periods)
{
    struct site site = site_start_stopped(EPOCH, "lease = off\nlimit = 10/m");

    cr_assert_eq(admitted_of(site.p[0], "key", 3), 3);
    for (size_t pair = 0; pair < (size_t)2 * ALGORITHM_COUNT * ALGORITHM_COUNT; pair++) {
        size_t algorithm = pair % 2 ? pair / 2 % ALGORITHM_COUNT : pair / 2 / ALGORITHM_COUNT;
        char text[300];
        if (!(algorithms[algorithm]->takes & TAKES_CLUSTER))
            continue;

        snprintf(text, sizeof text, "lease = off\n%s",
                 algorithm_settings(algorithm, 10, pair % 3 ? "1m" : "1h").text);
        site_apply(&site, 0, text);
        cr_assert_eq(peek(site.p[0], "key", 1).remaining, 7, "%s", text);
        cr_assert_gt(test_redis_number(site.redis, "PTTL %s", redis_key_of("key").text), 0);
    }
}

Test(changes, changes_under_load_admit_no_more_than_the_limit)
{
    const char *const variants[] = {"lease = off", "lease = 7\nkeys = 50", "keys = 500",
                                    "on_unreachable = deny\nkeys = 500"};
    struct site site = site_start(HOSTS, PATIENT, WINDOW(100));
    struct load *load = load_start(&site, 20, 100, NO_BUDGET, 0);

    for (size_t round = 0; round < 100 || load->denied < 1000; round++) {
        char text[200];
        snprintf(text, sizeof text, WINDOW(100) "%s", variants[round / 3 % COUNT_OF(variants)]);
        site_apply(&site, (int)(round % HOSTS), text);
    }
    load_stop(load);
    cr_expect(load->admitted > 1000 && load->admitted <= 2000, "%d", (int)load->admitted);
    cr_expect_eq(load->admitted + load->denied, load->done);
    for (int host = 0; host < HOSTS; host++)
        cr_expect_eq(ratemap_verify(site.maps[host], NULL, NULL, NULL), RATEMAP_OK);
}

static const char *write_policies(const char *url, const char *scope)
{
    char text[512];
    snprintf(text, sizeof text,
             "[ratemap]\nregion = %s\n[redis]\nurl = %s\n" PATIENT
             "\n[policy p]\nlimit = 5/" ENDLESS "\nscope = %s\n",
             scratch_path("region"), url, scope);
    return write_text("policies.ini", text);
}

Test(changes, a_syncer_follows_an_apply_by_another_into_the_cluster_to_another_redis_and_out)
{
    struct test_redis *first = test_redis_start(NULL), *second = test_redis_start(NULL);
    ratemap *map = ratemap_open(write_policies(first->url, "host"), NULL);
    ratemap_policy *policy = ratemap_find(map, "p");

    start_syncer(map);
    cr_expect(!sync_stats_of(map).is_needed && !sync_stats_of(map).has_syncer);
    cr_assert_eq(ratemap_apply(NULL, write_policies(first->url, "cluster"), NULL), RATEMAP_OK);
    AWAIT(sync_stats_of(map).is_reachable);
    cr_expect(check(policy, "key", 5).allowed && used_in_redis(first, "key") == 5);

    cr_assert_eq(ratemap_apply(NULL, write_policies(second->url, "cluster"), NULL), RATEMAP_OK);
    cr_expect(check(policy, "other", 4).allowed && used_in_redis(second, "other") == 4);

    cr_assert_eq(ratemap_apply(NULL, write_policies(second->url, "host"), NULL), RATEMAP_OK);
    AWAIT(!sync_stats_of(map).has_syncer);
    cr_expect_eq(admitted_of(policy, "key", 9), 5);
    cr_expect_eq(stats_of(policy).fallback, 0);
    ratemap_close(map);
}
