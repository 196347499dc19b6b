/* Reconfiguring cluster policies with ratemap_apply. */
#include <stdio.h>

#include "cluster/multi_host/load_generator.h"

DEPLOYMENT_SUITE(reconfigure);

Test(reconfigure, raising_the_limit_admits_a_denied_key_at_once)
{
    struct deployment deployment = deployment_start_with_fake_clock(EPOCH, "limit = 10/m");

    cr_assert_eq(admitted_of(deployment.p[0], "key", 20), 10);
    deployment_apply(&deployment, 0, "limit = 15/m");
    cr_expect_eq(admitted_of(deployment.p[0], "key", 20), 5);
}

Test(reconfigure, lowering_the_limit_drains_the_leases)
{
    struct deployment deployment =
        deployment_start_with_fake_clock(EPOCH, "limit = 100/m\nlease = 40");

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    deployment_apply(&deployment, 0, "limit = 5/m");
    AWAIT(stats_of(deployment.p[0]).returned == 40);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 20), 4);
}

Test(reconfigure, leases_are_returned_before_their_table_is_dropped)
{
    struct deployment deployment =
        deployment_start_with_fake_clock(EPOCH, "limit = 100/m\nlease = 40");

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    deployment_apply(&deployment, 0, "limit = 100/m\nlease = 40\nkeys = 500");
    AWAIT(used_in_redis(deployment.redis, "key") == 1);

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    cr_expect_eq(stats_of(deployment.p[0]).leases, 2);
    deployment_apply(&deployment, 0, "limit = 100/m\nlease = off");
    AWAIT(used_in_redis(deployment.redis, "key") == 2);
}

Test(reconfigure, a_report_after_reconfiguring_is_not_mistaken_for_a_duplicate)
{
    struct deployment deployment =
        deployment_start_with_fake_clock(EPOCH, "limit = 100/m\noverdraft = 5");

    cr_assert(check(deployment.p[0], "key", 3).allowed);
    deployment_apply(&deployment, 0, "limit = 100/m\noverdraft = 5\nkeys = 500");
    cr_assert(check(deployment.p[0], "key", 4).allowed);
    AWAIT(stats_of(deployment.p[0]).live_keys == 0);
    cr_expect_eq(stats_of(deployment.p[0]).overdrawn, 7);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 7);
}

Test(reconfigure, a_log_keeps_its_times_under_a_lower_limit)
{
    struct deployment deployment = deployment_start_with_fake_clock(
        EPOCH, "lease = off\nalgorithm = sliding-log\nlimit = 4/10s");

    for (int second = 0; second < 4; second++, set_redis_clock(EPOCH + SECONDS(second)))
        cr_assert(check(deployment.p[0], "key", 1).allowed);
    deployment_apply(&deployment, 0, "lease = off\nalgorithm = sliding-log\nlimit = 2/10s");
    cr_expect_eq(check(deployment.p[0], "key", 1).retry_after_ns, SECONDS(8));
}

Test(reconfigure, usage_migrates_between_any_two_algorithms_and_periods)
{
    struct deployment deployment =
        deployment_start_with_fake_clock(EPOCH, "lease = off\nlimit = 10/m");

    cr_assert_eq(admitted_of(deployment.p[0], "key", 3), 3);
    for (size_t pair = 0; pair < (size_t)2 * KEY_ALGORITHMS * KEY_ALGORITHMS; pair++) {
        size_t algorithm = pair % 2 ? pair / 2 % KEY_ALGORITHMS : pair / 2 / KEY_ALGORITHMS;
        char text[300];
        if (!(algorithms[algorithm]->takes & TAKES_CLUSTER))
            continue;

        snprintf(text, sizeof text, "lease = off\n%s",
                 algorithm_settings(algorithm, 10, pair % 3 ? "1m" : "1h").text);
        deployment_apply(&deployment, 0, text);
        cr_assert_eq(peek(deployment.p[0], "key", 1).remaining, 7, "%s", text);
        cr_assert_gt(test_redis_number(deployment.redis, "PTTL %s", redis_key_of("key").text), 0);
    }
}

Test(reconfigure, reconfiguring_under_load_admits_no_more_than_the_limit)
{
    const char *const variants[] = {"lease = off", "lease = 7\nkeys = 50", "keys = 500",
                                    "on_unreachable = deny\nkeys = 500"};
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, WINDOW(100));
    struct load *load = load_start(&deployment, 20, 100, NO_BUDGET, 0);

    for (size_t round = 0; round < 100 || load->denied < 1000; round++) {
        char text[200];
        snprintf(text, sizeof text, WINDOW(100) "%s", variants[round / 3 % COUNT_OF(variants)]);
        deployment_apply(&deployment, (int)(round % HOSTS), text);
    }
    load_stop(load);
    cr_expect(load->admitted > 1000 && load->admitted <= 2000, "%d", (int)load->admitted);
    cr_expect_eq(load->admitted + load->denied, load->done);
    for (int host = 0; host < HOSTS; host++)
        cr_expect_eq(ratemap_verify(deployment.maps[host], NULL, NULL, NULL), RATEMAP_OK);
}

static const char *write_policies(const char *url, const char *scope)
{
    char text[512];
    snprintf(text, sizeof text,
             "[ratemap]\nregion = %s\n[redis]\nurl = %s\n" LONG_TIMEOUT
             "\n[policy p]\nlimit = 5/" LONG_PERIOD "\nscope = %s\n",
             scratch_path("region"), url, scope);
    return write_text("policies.ini", text);
}

Test(reconfigure, a_syncer_follows_changes_of_scope_and_of_redis_url)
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
