/* algorithm = fair-share with a rate, under simulated traffic. */
#include <math.h>
#include <stdio.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"
#include "support/records.h"

SUITE(fair_rate);

#define FAIR "algorithm = fair-share\nkeys = 2000\n"

/* Keys that each send Poisson traffic at `rate` a second. */
struct group {
    int keys;
    unsigned weight;
    double rate;
    double asked, admitted; /* after the warm-up, per key and second */
};

enum { WARM_UP_SECONDS = 5, MEASURED_SECONDS = 20 };

static struct group *pick_group(struct group *group, double ticket)
{
    for (; group[1].keys > 0 && ticket >= group->keys * group->rate; group++)
        ticket -= group->keys * group->rate;
    return group;
}

static double uniform(uint64_t *seed)
{
    return ((double)random_below(seed, 1 << 30) + 0.5) / (1 << 30);
}

/* The groups end with an empty one. Returns the total that is admitted per second. */
static double simulate(ratemap_policy *policy, struct group *groups)
{
    double offered = 0, total = 0;
    uint64_t seed = 1;

    for (const struct group *group = groups; group->keys > 0; group++)
        offered += group->keys * group->rate;
    for (int64_t now = 0; now < SECONDS(WARM_UP_SECONDS + MEASURED_SECONDS);
         now += (int64_t)(-log(uniform(&seed)) / offered * 1e9)) {
        struct group *group = pick_group(groups, uniform(&seed) * offered);
        uint64_t key =
            (uint64_t)(group - groups) << 32 | random_below(&seed, (uint64_t)group->keys);
        ratemap_request request = {
            policy, &key, sizeof key, 1, RATEMAP_AT | RATEMAP_WEIGHT(group->weight), .now_ns = now};
        bool is_admitted = ratemap_check_batch(&request, 1, NULL) == RATEMAP_OK;
        double counts = now >= SECONDS(WARM_UP_SECONDS) ? 1.0 / MEASURED_SECONDS : 0;

        group->asked += counts / group->keys;
        group->admitted += is_admitted * counts / group->keys;
        total += is_admitted * counts;
    }
    return total;
}

static void expect_near(double value, double expected, double tolerance)
{
    cr_expect(fabs(value / expected - 1) <= tolerance, "%g is not %g", value, expected);
}

Test(fair_rate, one_key_alone_leaves_the_reserve_and_then_gets_the_whole_rate)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 1000/s");
    int admitted = 0;

    while (check_at(policy, "key", 1, 0).allowed)
        admitted++;
    cr_expect_eq(admitted, 750);
    cr_expect_eq(peek_at(policy, "other", 1, 0).remaining, 250);
    cr_expect_eq(check_at(policy, "key", 1, 0).reason, RATEMAP_REASON_OVERLOADED);
    expect_near(simulate(policy, (struct group[]){{1, .rate = 3000}, {0}}), 1000, 0.01);
}

Test(fair_rate, light_keys_get_all_and_heavy_keys_split_the_rest)
{
    static const char *const limits[] = {"1000/s", "1000/s\nburst = 100", "1000/s\nreserve = 500",
                                         "1000/s\nburst = 2500"};

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct group groups[] = {
            {10, .rate = 10}, {1, .rate = 200}, {1, .rate = 700}, {1, .rate = 4000}, {0}};

        expect_near(simulate(open_policy(FAIR "limit = %s", limits[i]), groups), 1000, 0.02);
        expect_near(groups[0].admitted, groups[0].asked, 0.001);
        expect_near(groups[1].admitted, groups[1].asked, 0.03);
        expect_near(groups[2].admitted, groups[3].admitted, 0.1);
    }
}

Test(fair_rate, light_keys_are_served_beside_a_hundred_heavy_ones)
{
    struct group groups[] = {{50, .rate = 1}, {50, .rate = 30}, {50, .rate = 90}, {0}};

    expect_near(simulate(open_policy(FAIR "limit = 1000/s"), groups), 1000, 0.01);
    expect_near(groups[0].admitted, groups[0].asked, 0.005);
    expect_near(groups[1].admitted, groups[2].admitted, 0.1);
}

Test(fair_rate, below_the_total_nobody_is_denied)
{
    struct group groups[] = {{1, .rate = 800}, {20, .rate = 5}, {0}};

    simulate(open_policy(FAIR "limit = 1000/s"), groups);
    cr_expect_eq(groups[0].admitted, groups[0].asked);
    cr_expect_eq(groups[1].admitted, groups[1].asked);
}

Test(fair_rate, weights_divide_the_rate)
{
    struct group groups[] = {{1, .rate = 2000, .weight = 3}, {1, .rate = 2000, .weight = 1}, {0}};
    struct group overridden[] = {
        {1, .rate = 2000, .weight = 9}, {1, .rate = 2000, .weight = 2}, {0}};
    ratemap_policy *policy = open_policy(FAIR "limit = 1000/s");
    ratemap_record record = {sizeof record, RATEMAP_RECORD_OVERRIDE, .policy = policy,
                             .key = {(const char *)&(uint64_t){0}, sizeof(uint64_t)}, .weight = 1};

    simulate(open_policy(FAIR "limit = 1000/s"), groups);
    expect_near(groups[0].admitted / groups[1].admitted, 3, 0.03);
    must_set(policy->map, &record);
    simulate(policy, overridden);
    expect_near(overridden[1].admitted / overridden[0].admitted, 2, 0.03);
}

/* The token bucket gets every admission, so it would deny one that is over the total. */
Test(fair_rate, no_sequence_exceeds_a_token_bucket_and_the_retry_time_is_enough)
{
    ratemap_policy *fair = open_policy(FAIR "limit = 70/3s\nburst = 20");
    ratemap_policy *bucket = open_policy("limit = 70/3s\nburst = 20");
    uint64_t seed = 2;
    int64_t now = 0;
    int denied = 0;

    for (int i = 0; i < 20000; i++) {
        const char *key = &"abcd"[random_below(&seed, 4)];
        double cost =
            (double)(1 + random_below(&seed, random_below(&seed, 20) ? 3000 : 20000)) / 1000;
        double remaining = peek_at(fair, key, 0, now).remaining;
        ratemap_decision decision = check_at(fair, key, cost, now);

        cr_assert_eq(decision.allowed, cost <= remaining, "%g of %g", cost, remaining);
        denied += !decision.allowed;
        if (!decision.allowed && i % 2) {
            now += decision.retry_after_ns;
            decision = check_at(fair, key, cost, now);
            cr_assert(decision.allowed);
        }
        cr_assert(!decision.allowed || check_at(bucket, "all", cost, now).allowed);
        now += (int64_t)random_below(&seed, 60 * NS_PER_MS);
    }
    cr_expect_gt(denied, 1000);
    cr_expect_eq(check_at(fair, "a", 21, now).reason, RATEMAP_REASON_TOO_COSTLY);
}

Test(fair_rate, a_refund_returns_only_what_the_key_has_used_and_a_charge_is_everyones_debt)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 100/s");

    check_at(policy, "a", 30, 0);
    check_at(policy, "b", 10, 0);
    cr_expect_eq(refund_at(policy, "b", 25, 0).remaining, 70);
    cr_expect_eq(refund_at(policy, "c", 25, 0).remaining, 70);
    cr_expect_eq(charge_at(policy, "b", 120, 0).debt, 50);
    cr_expect_eq(check_at(policy, "c", 1, 0).retry_after_ns, (int64_t)(510 * NS_PER_MS));
}

Test(fair_rate, a_reset_forgets_the_keys_use_but_not_the_totals)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 100/d");

    cr_expect_eq(admitted_of(policy, "key", 100), 75);
    cr_expect_float_eq(key_info(policy, "key").used, 75, 0.5);
    cr_expect_eq(key_info(policy, "other").used, 0);
    cr_expect_eq(key_info(policy, "other").next_reset_ns, 0);
    cr_assert_eq(ratemap_reset(policy, "key", 3), RATEMAP_OK);
    cr_expect_float_eq(key_info(policy, "key").decision.remaining, 25, 0.01);
}

static int64_t check_many_keys(void *policy, int index)
{
    int64_t admitted = 0;
    char text[96];

    for (uint64_t i = 0; i < 4000; i++) {
        uint64_t key = i % 50;

        admitted += ratemap_check(policy, &key, sizeof key, 1, NULL) == RATEMAP_OK;
        snprintf(text, sizeof text,
                 "[policy p]\n" FAIR "limit = %d/366d\nburst = 20000\nreserve = 0",
                 (int)(1 + i / 500));
        if (index == 0 && i % 500 == 0 &&
            ratemap_apply_text(((ratemap_policy *)policy)->map, text, NULL) != RATEMAP_OK)
            return RACER_FAILED;
    }
    return admitted;
}

/* Each change of the unit rounds the usage up. */
Test(fair_rate, racers_get_the_total_exactly_while_the_limit_changes)
{
    for (enum racer_kind kind = PROCESSES; kind <= THREADS; kind++) {
        int64_t admitted = race(kind, check_many_keys,
                                open_policy(FAIR "limit = 9/366d\nburst = 20000\nreserve = 0"));

        cr_expect(admitted == 20000 || admitted == 19999, "%d", (int)admitted);
    }
}
