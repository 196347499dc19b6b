/* Two hosts with different limits for one policy, as during a rolling change. The other host runs
 * this release, or is played by calls to the script of release 1.0. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "cluster/lease/script_args.h"
#include "cluster/multi_host/record_fixture.h"
#include "handle/map.h"

DEPLOYMENT_SUITE(mixed_limits);

enum { OURS, OTHER };

#define MS(count) ((int64_t)NS_PER_MS * (count))

static struct deployment deployment;
static bool other_is_old;
static char old_script_digest[41];

static void load_old_script(void)
{
    static char script[32768];
    const char *path = getenv("SCRIPT_1_0");
    FILE *file = path ? fopen(path, "r") : NULL;

    cr_assert_not_null(file, "SCRIPT_1_0 must name the script of release 1.0");
    size_t length = fread(script, 1, sizeof script, file);
    fclose(file);

    redisReply *reply = test_redis_command(deployment.redis, "SCRIPT LOAD %b", script, length);
    cr_assert_eq(reply->type, REDIS_REPLY_STRING);
    snprintf(old_script_digest, sizeof old_script_digest, "%s", reply->str);
    freeReplyObject(reply);
}

static void start_hosts(bool is_old)
{
    deployment = deployment_start_with_fake_clock(EPOCH, "lease = off\nlimit = 1/s");
    deployment_start_host(&deployment, OTHER, "lease = off\nlimit = 1/s");
    other_is_old = is_old;
    if (is_old)
        load_old_script();
}

static bool old_script_admits(void)
{
    struct script_args args = script_args_for(&deployment.p[OTHER]->view->quota, SYNC_CHECK, 1000);
    redisReply *reply = test_redis_command(
        deployment.redis, "EVALSHA %s 1 %s %lld %lld %lld %lld %lld %lld %lld", old_script_digest,
        redis_key_of("key").text, (long long)args.kind, (long long)args.period_us,
        (long long)args.count, (long long)args.capacity, (long long)args.burst, (long long)args.op,
        (long long)args.cost);

    cr_assert_eq(reply->type, REDIS_REPLY_ARRAY, "%s", reply->str);
    bool is_admitted = reply->element[0]->integer;
    freeReplyObject(reply);
    return is_admitted;
}

static bool admits(int host)
{
    ratemap_decision decision;

    if (host == OTHER && other_is_old)
        return old_script_admits();
    decision = check(deployment.p[host], "key", 1);
    cr_assert_neq(decision.reason, RATEMAP_REASON_UNREACHABLE);
    return decision.allowed;
}

static void set_limit(int host, size_t algorithm, int count, const char *period)
{
    char text[300];

    snprintf(text, sizeof text, "lease = off\nkeys = 4\n%.200s",
             algorithm_settings(algorithm, count, period).text);
    deployment_apply(&deployment, host, text);
}

static void for_each_pair(bool is_old, void (*test)(size_t ours, size_t other))
{
    start_hosts(is_old);
    FOR_ALGORITHMS (ours) {
        FOR_ALGORITHMS (other) {
            if (!(algorithms[ours]->takes & algorithms[other]->takes & TAKES_CLUSTER))
                continue;
            test_redis_run(deployment.redis, "FLUSHALL");
            set_redis_clock(EPOCH);
            test(ours, other);
            expect_every_key_to_expire(deployment.redis);
        }
    }
}

/* Each host gets the shorter period in half of the pairs. The rate is half of either limit. */
static void send_honest_traffic(size_t ours, size_t other)
{
    bool is_shorter = (ours + other) % 2;

    set_limit(OURS, ours, is_shorter ? 6 : 18, is_shorter ? "1s" : "3s");
    set_limit(OTHER, other, is_shorter ? 18 : 6, is_shorter ? "3s" : "1s");
    for (int i = 0; i < 30; i++, set_redis_clock(EPOCH + i * MS(333)))
        cr_assert(admits(i % 2), "request %d with algorithms %zu and %zu", i, ours, other);
}

Test(mixed_limits, a_key_within_both_limits_is_never_denied)
{
    for_each_pair(false, send_honest_traffic);
}

Test(mixed_limits, a_key_within_both_limits_is_never_denied_beside_release_1_0)
{
    for_each_pair(true, send_honest_traffic);
}

/* The other host's short period must not make ours forget its charges. Ours calls second, because
 * release 1.0 deletes a record that it finds for another limit. */
static void flood_the_longer_period(size_t ours, size_t other)
{
    int admitted = 0;

    set_limit(OURS, ours, 6, "1h");
    set_limit(OTHER, other, 4, "1s");
    for (int round = 0; round < 4; round++, set_redis_clock(EPOCH + round * SECONDS(3))) {
        cr_assert(admits(OTHER), "round %d with algorithms %zu and %zu", round, ours, other);
        for (int i = 0; i < 7; i++)
            admitted += admits(OURS);
    }
    cr_assert_eq(admitted, 5, "%d admitted with algorithms %zu and %zu", admitted, ours, other);
}

Test(mixed_limits, a_shorter_period_elsewhere_does_not_lift_the_limit)
{
    for_each_pair(false, flood_the_longer_period);
}

Test(mixed_limits, a_shorter_period_in_release_1_0_does_not_lift_the_limit)
{
    for_each_pair(true, flood_the_longer_period);
}

static void flood_both_hosts(size_t ours, size_t other)
{
    int admitted = 0;

    set_limit(OURS, ours, 8, "1h");
    set_limit(OTHER, other, 8, "2h");
    for (int i = 0; i < 16; i++)
        admitted += admits(i % 2);
    cr_assert_eq(admitted, 8, "%d admitted with algorithms %zu and %zu", admitted, ours, other);
}

Test(mixed_limits, each_host_counts_the_other_s_charges)
{
    for_each_pair(false, flood_both_hosts);
}

Test(mixed_limits, each_host_counts_the_other_s_charges_beside_release_1_0)
{
    for_each_pair(true, flood_both_hosts);
}

/* Less than a thousandth of a token accrues between two calls. */
Test(mixed_limits, two_rates_do_not_stop_a_slow_bucket_from_refilling)
{
    int admitted = 0;

    start_hosts(false);
    deployment_apply(&deployment, OURS, "lease = off\nlimit = 10/10000s\nburst = 1");
    deployment_apply(&deployment, OTHER, "lease = off\nlimit = 11/10000s\nburst = 1");
    for (int i = 0; i < 1500; i++, set_redis_clock(EPOCH + i * MS(800)))
        admitted += admits(i % 2);
    cr_expect_eq(admitted, 2);
}

Test(mixed_limits, a_higher_limit_elsewhere_leaves_no_debt_in_a_bucket)
{
    start_hosts(false);
    deployment_apply(&deployment, OURS, "lease = off\nlimit = 10/10s");
    deployment_apply(&deployment, OTHER, "lease = off\nlimit = 1000/s");
    cr_assert(admits(OURS) && check(deployment.p[OTHER], "key", 900).allowed);
    cr_expect_eq(check(deployment.p[OURS], "key", 1).retry_after_ns, SECONDS(1));
}

Test(mixed_limits, a_credit_under_another_limit_removes_only_its_own_charges)
{
    start_hosts(false);
    deployment_apply(&deployment, OURS, "lease = off\nlimit = 10/h");
    deployment_apply(&deployment, OTHER, "algorithm = fixed-window\nlimit = 1000/m\nlease = 40");
    cr_assert(check(deployment.p[OURS], "key", 6).allowed && admits(OTHER));
    end_syncer(deployment.syncers[OTHER], SIGTERM);
    cr_expect_eq(stats_of(deployment.p[OTHER]).returned, 40);
    cr_expect_eq(peek(deployment.p[OURS], "key", 1).remaining, 4);
}

Test(mixed_limits, a_long_period_s_usage_is_spread_over_a_shorter_one)
{
    start_hosts(false);
    set_limit(OTHER, ALGORITHM_fixed_window, 600, "1h");
    deployment_apply(&deployment, OURS, "lease = off\nlimit = 10/m");
    for (int minute = 0; minute < 30; minute++, set_redis_clock(EPOCH + minute * SECONDS(60)))
        cr_assert(check(deployment.p[OTHER], "key", 5).allowed);
    cr_expect_eq(peek(deployment.p[OURS], "key", 1).remaining, 5);
}

Test(mixed_limits, the_record_of_a_limit_that_no_host_uses_is_removed)
{
    struct settings name = redis_key_of("key");

    start_hosts(false);
    set_limit(OTHER, ALGORITHM_sliding_log, 10, "20s");
    set_limit(OURS, ALGORITHM_fixed_window, 10, "30s");
    cr_assert(admits(OTHER) && admits(OURS));
    cr_expect_eq(test_redis_number(deployment.redis, "HEXISTS %s records", name.text), 1);

    set_redis_clock(EPOCH + SECONDS(60));
    cr_assert(admits(OURS));
    set_redis_clock(EPOCH + SECONDS(61));
    cr_assert(admits(OURS));
    cr_expect_eq(test_redis_number(deployment.redis, "HEXISTS %s records", name.text), 0);
    cr_expect_eq(test_redis_number(deployment.redis, "HEXISTS %s 2", name.text), 0);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 2);
}

Test(mixed_limits, a_hash_keeps_four_records_at_most_until_it_expires_or_is_reset)
{
    struct settings name = redis_key_of("key");
    const char *periods[] = {"1h", "2h", "3h", "4h", "5h", "6h"};
    const char *count_entries = "local count = 0 "
                                "for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do "
                                "count = count + (tonumber(field) and 1 or 0) end return count";
    int separators = 0;

    start_hosts(false);
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        set_limit(OURS, ALGORITHM_sliding_log, 1, periods[i]);
        cr_assert_eq(admits(OURS), i == 0);
    }

    redisReply *list = test_redis_command(deployment.redis, "HGET %s records", name.text);
    for (size_t i = 0; i < list->len; i++)
        separators += list->str[i] == ';';
    freeReplyObject(list);
    cr_expect_eq(separators + 1, 4);
    cr_expect_eq(test_redis_number(deployment.redis, "EVAL %s 1 %s", count_entries, name.text), 4);
    cr_expect_eq((test_redis_number(deployment.redis, "TTL %s", name.text) + 1800) / 3600, 6);

    cr_assert_eq(ratemap_reset(deployment.p[OTHER], "key", 3), RATEMAP_OK);
    cr_expect_eq(test_redis_number(deployment.redis, "EXISTS %s", name.text), 0);
}

Test(mixed_limits, release_1_0_shares_the_usage_of_a_key_with_records_but_ignores_them)
{
    start_hosts(true);
    set_limit(OURS, ALGORITHM_fixed_window, 3, "1h");
    set_limit(OTHER, ALGORITHM_fixed_window, 3, "1h");
    set_record(&deployment, OURS, "key", OVERRIDE("5/h"));
    set_record(
        &deployment, OURS, "key",
        (ratemap_record){.type = RATEMAP_RECORD_CREDIT, .amount = 2, .duration_ns = DAYS(1)});
    cr_assert(admits(OTHER) && admits(OURS) && admits(OTHER) && !admits(OTHER));
    cr_expect_eq(admitted_of(deployment.p[OURS], "key", 3), 3);

    /* A write by release 1.0 in the next window keeps the count of the credit that is spent. */
    set_redis_clock(EPOCH + SECONDS(3600));
    cr_assert(admits(OTHER));
    cr_expect_gt(test_redis_number(deployment.redis, "TTL %s", redis_key_of("key").text), 3601);
    cr_expect_eq(admitted_of(deployment.p[OURS], "key", 10), 5);
}

Test(mixed_limits, release_1_0_counts_in_the_calendar_day_that_a_newer_host_has_begun)
{
    int64_t midnight_in_tokyo = EPOCH + SECONDS(7 * 3600);

    start_hosts(true);
    deployment_apply(&deployment, OURS,
                     "lease = off\nalgorithm = fixed-window\nlimit = 3/d\ntimezone = Asia/Tokyo");
    set_limit(OTHER, ALGORITHM_fixed_window, 3, "1d");
    cr_assert(admits(OURS) && admits(OTHER) && admits(OURS));
    set_redis_clock(midnight_in_tokyo - SECONDS(1));
    cr_assert(!admits(OTHER) && !admits(OURS));
    set_redis_clock(midnight_in_tokyo);
    cr_assert(admits(OTHER));
    cr_expect_eq(admitted_of(deployment.p[OURS], "key", 10), 2);
}
