/* Calendar windows follow Redis's clock, which is years away from the hosts' in these tests. */
#include <signal.h>

#include "cluster/multi_host/record_fixture.h"

DEPLOYMENT_SUITE(calendar);

#define HOURS(count)  SECONDS((count)*3600)
#define BERLIN(limit) "algorithm = fixed-window\ntimezone = Europe/Berlin\nlimit = " limit "\n"

/* Midnight in Berlin. Clocks go forward on the first date, and back on the second. */
#define MARCH_31_2024   SECONDS(1711839600)
#define OCTOBER_27_2024 SECONDS(1729980000)
#define FEBRUARY_1_2024 SECONDS(1706742000)
#define MARCH_1_2024    (FEBRUARY_1_2024 + DAYS(29))

static struct deployment start_at(int64_t now_ns, const char *lease, const char *policy)
{
    struct deployment deployment =
        deployment_start_with_fake_clock(now_ns, joined(lease, policy).text);

    deployment_start_host(&deployment, 1, joined(lease, policy).text);
    return deployment;
}

/* A key's first check on a host is decided by Redis, so its wait is exact. */
static void expect_window(const struct deployment *deployment, const char *key, int64_t start_ns,
                          int64_t length_ns)
{
    set_redis_clock(start_ns);
    cr_expect_eq(check(deployment->p[0], key, 1).reset_after_ns, length_ns);
    set_redis_clock(start_ns + length_ns - SECONDS(1));
    expect_exactly(deployment, key, 9);
    set_redis_clock(start_ns + length_ns);
    expect_exactly(deployment, key, 10);
}

TEST_BOTH_WAYS(calendar, a_day_has_23_or_25_hours_when_the_clocks_change)
{
    struct deployment deployment = start_at(MARCH_31_2024, lease, BERLIN("10/d"));

    expect_window(&deployment, "spring", MARCH_31_2024, HOURS(23));
    expect_window(&deployment, "autumn", OCTOBER_27_2024, HOURS(25));
    expect_every_key_to_expire(deployment.redis);
}

TEST_BOTH_WAYS(calendar, a_month_ends_with_its_last_local_day)
{
    struct deployment deployment = start_at(FEBRUARY_1_2024, lease, BERLIN("10/month"));

    expect_window(&deployment, "february", FEBRUARY_1_2024, DAYS(29));
    expect_window(&deployment, "march", MARCH_1_2024, DAYS(31) - HOURS(1));
    cr_expect_eq(sync_stats_of(deployment.maps[0]).errors, 0);
}

TEST_BOTH_WAYS(calendar, an_override_keeps_the_calendar)
{
    struct deployment deployment = start_at(FEBRUARY_1_2024, lease, BERLIN("3/month"));

    set_record(&deployment, 0, "key", OVERRIDE("10/month"));
    await_records(&deployment, RATEMAP_RECORD_OVERRIDE, 1);
    expect_window(&deployment, "key", FEBRUARY_1_2024, DAYS(29));
}

/* Returns how many checks it took. */
static int take_a_lease(const struct deployment *deployment)
{
    int count = 0;

    AWAIT(check(deployment->p[0], "key", 1).allowed && ++count > 20 &&
          used_in_redis(deployment->redis, "key") > count + 5);
    return count;
}

/* The lease is taken more than 30 days, the period that stands for a month, before the end. */
Test(calendar, a_lease_that_is_returned_within_a_long_month_is_taken_back)
{
    struct deployment deployment = start_at(MARCH_1_2024, "", BERLIN("100000/month"));
    int spent = take_a_lease(&deployment);

    AWAIT(stats_of(deployment.p[0]).live_keys == 0);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), spent);
    cr_expect_gt(stats_of(deployment.p[0]).returned, 0);
}

/* February is shorter than 30 days, so the lease's time is within that period of its end. */
Test(calendar, a_lease_that_is_returned_in_the_next_month_does_not_lower_its_usage)
{
    struct deployment deployment = start_at(FEBRUARY_1_2024 - HOURS(1), "", BERLIN("100000/month"));

    take_a_lease(&deployment);
    pause_syncer(deployment.syncers[0]);
    set_redis_clock(FEBRUARY_1_2024);
    cr_assert(check(deployment.p[1], "key", 500).allowed);
    end_syncer(deployment.syncers[0], SIGTERM);
    cr_expect_gt(stats_of(deployment.p[0]).returned, 0);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 500);
}

Test(calendar, a_host_whose_clock_is_right_makes_one_call_for_a_check)
{
    struct deployment deployment =
        deployment_start(1, LONG_TIMEOUT, "lease = off\n" BERLIN("1000/year"));
    long long before = test_redis_info(deployment.redis, "cmdstat_evalsha:calls=");

    cr_assert_eq(admitted_of(deployment.p[0], "key", 500), 500);
    cr_expect_lt(test_redis_info(deployment.redis, "cmdstat_evalsha:calls=") - before, 1000);
}
