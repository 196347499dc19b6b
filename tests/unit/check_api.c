/* How the check calls treat keys, costs and times, for every algorithm. */
#include <math.h>

#include "algorithm/cost.h"
#include "support/expected_decisions.h"

SUITE(check_api);

Test(check_api, keys_that_differ_in_any_byte_are_counted_separately)
{
    static char longest[RATEMAP_KEY_MAX];
    ratemap_policy *policy = open_policy("limit = 1/d");

    for (int status = RATEMAP_OK; status <= RATEMAP_DENIED; status++) {
        int wrong = 0;
        for (size_t length = 1; length <= sizeof longest; length++) {
            wrong += ratemap_check(policy, longest, length, 1, NULL) != status;
            longest[length - 1] = 'A';
            wrong += ratemap_check(policy, longest, length, 1, NULL) != status;
            longest[length - 1] = 'a';
            wrong += ratemap_check(policy, longest, length, 1, NULL) != status;
            longest[length - 1] = 0;
        }
        cr_expect_eq(wrong, 0);
    }
}

Test(check_api, policies_count_the_same_key_separately)
{
    ratemap *map = open_text("[policy a]\nlimit = 1/d\n[policy b]\nlimit = 1/d");

    cr_expect(check_at(ratemap_find(map, "a"), "key", 1, 0).allowed);
    cr_expect(check_at(ratemap_find(map, "b"), "key", 1, 0).allowed);
    cr_expect_eq(check_at(ratemap_find(map, "b"), "key", 1, 0).policy, ratemap_find(map, "b"));
    cr_expect_null(ratemap_find(map, "A"));
}

Test(check_api, bad_arguments_are_errors_and_charge_nothing)
{
    static const char too_long[RATEMAP_KEY_MAX + 1];
    static const double bad_costs[] = {-1, -1e-300, NAN, INFINITY, -INFINITY};
    ratemap_policy *policy = open_policy("limit = 1/d");
    ratemap_decision decision = {.allowed = true};

    cr_expect_eq(ratemap_check(NULL, "k", 1, 1, &decision), RATEMAP_ERR_ARGUMENT);
    cr_expect(decision.status == RATEMAP_ERR_ARGUMENT && !decision.allowed);
    cr_expect_eq(ratemap_reset(NULL, "k", 1), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_check(policy, "", 0, 1, NULL), RATEMAP_ERR_KEY);
    cr_expect_eq(ratemap_peek(policy, NULL, 1, 1, NULL), RATEMAP_ERR_KEY);
    cr_expect_eq(ratemap_reset(policy, too_long, sizeof too_long), RATEMAP_ERR_KEY);
    cr_expect_eq(ratemap_check_at(policy, "k", 1, 1, -1, NULL), RATEMAP_ERR_TIME);
    for (size_t i = 0; i < COUNT_OF(bad_costs); i++) {
        cr_expect_eq(ratemap_check(policy, "k", 1, bad_costs[i], NULL), RATEMAP_ERR_COST);
        cr_expect_eq(ratemap_refund(policy, "k", 1, bad_costs[i], NULL), RATEMAP_ERR_COST);
    }
    cr_expect_eq(ratemap_check(policy, "k", 1, 1, NULL), RATEMAP_OK);
}

Test(check_api, every_result_code_has_a_distinct_message)
{
    for (int code = RATEMAP_ERR_TICKET; code <= RATEMAP_PENDING; code++) {
        for (int other = RATEMAP_ERR_TICKET - 1; other < code; other++)
            cr_expect_str_neq(ratemap_strerror(code), ratemap_strerror(other));
    }
}

Test(check_api, ten_tenths_are_exactly_one)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "m", "");
        int admitted = 0;
        for (int i = 0; i < 12; i++)
            admitted += check_at(policy, "key", 0.1, 0).allowed;
        cr_expect_eq(admitted,
                     algorithm == ALGORITHM_sliding_log || algorithm == ALGORITHM_concurrency ? 1
                                                                                              : 10);
        cr_expect(check_at(policy, "key", 0, 0).allowed);
        cr_expect(!check_at(policy, "key", 1e-300, 0).allowed);
    }
}

Test(check_api, a_cost_rounds_up_unless_it_is_the_nearest_double_to_a_thousandth)
{
    uint64_t seed = 0;
    int wrong = 0;

    for (int i = 0; i < 1000000; i++) {
        uint64_t milli = 1 + random_below(&seed, UINT64_C(1) << random_below(&seed, 51));
        double nearest = (double)milli / 1000;
        wrong += cost_thousandths(nearest) != milli;
        wrong += cost_thousandths(nextafter(nearest, 0)) != milli;
        wrong += cost_thousandths(nextafter(nearest, INFINITY)) != milli + 1;
    }
    cr_expect_eq(wrong, 0);
}

Test(check_api, a_cost_that_can_never_fit_has_no_retry_time)
{
    static const double costs[] = {5.001, 1e13, 1.9e19, 1.7e308};

    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 5, "m", "");
        for (size_t i = 0; i < COUNT_OF(costs); i++) {
            ratemap_decision decision = check_at(policy, "key", costs[i], 0);
            cr_expect_eq(decision.reason, RATEMAP_REASON_TOO_COSTLY);
            cr_expect_eq(decision.retry_after_ns, RATEMAP_NEVER);
            cr_expect(check_at(policy, "key", 1, 0).allowed);
        }
    }
}

Test(check_api, a_limit_of_zero_denies_all)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 0, "s", "keys = 1");
        EXPECT_DECISIONS(policy, DENY(5, 1, 0, RATEMAP_NEVER, 0), ADMIT(5, 0, 0, 0));
    }
}

Test(check_api, peek_refund_and_reset_work_with_the_real_clock)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, endless_period(), "");
        ratemap_decision decision;

        cr_expect_eq(ratemap_check(policy, "k", 1, 3, NULL), RATEMAP_OK);
        cr_expect_eq(ratemap_peek(policy, "k", 1, 1, NULL), RATEMAP_DENIED);
        cr_expect_eq(ratemap_refund(policy, "k", 1, 1, NULL), RATEMAP_OK);
        cr_expect_eq(ratemap_peek(policy, "k", 1, 1, &decision), RATEMAP_OK);
        cr_expect_eq(floor(decision.remaining), 1);
        cr_expect_eq(ratemap_reset(policy, "k", 1), RATEMAP_OK);
        cr_expect_eq(ratemap_refund(policy, "k", 1, 2, &decision), RATEMAP_OK);
        cr_expect(decision.remaining == 3 && decision.reset_after_ns == 0);
    }
}

Test(check_api, an_earlier_time_is_clamped_to_the_latest_time_given)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 2, "2s", "");

        cr_expect(check_at(policy, "key", 2, SECONDS(10)).allowed);
        ratemap_decision early = check_at(policy, "key", 1, SECONDS(5));
        cr_expect(!early.allowed);
        cr_expect_eq(early.retry_after_ns, check_at(policy, "key", 1, SECONDS(10)).retry_after_ns);

        cr_expect(check_at(policy, "other", 2, 0).allowed);
        cr_expect(!check_at(policy, "other", 1, SECONDS(10)).allowed);
    }
}

Test(check_api, a_private_region_accepts_any_time)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "366d", "");

        cr_expect(check_at(policy, "key", 1, 0).allowed);
        cr_expect(check_at(policy, "key", 1, INT64_MAX).allowed);
        cr_expect_gt(check_at(policy, "key", 1, INT64_MAX).retry_after_ns, 0);
    }
}

Test(check_api, with_a_small_limit_the_stored_time_does_not_wrap)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 2, "1s", "keys = 1");
        int64_t now = 0;
        cr_expect(check_at(policy, "key", 2, now).allowed);
        for (int bits = 1; bits < 29; bits++) {
            now += SECONDS(INT64_C(1) << bits);
            cr_expect(check_at(policy, "key", 2, now).allowed, "%s, 2^%d windows later",
                      algorithms[algorithm]->name, bits);
        }
    }
}

Test(check_api, a_named_region_refuses_a_time_over_a_second_ahead)
{
    ratemap *map = open_text("[ratemap]\nregion = %s\n[policy p]\nlimit = 1/m", scratch_path("r"));
    ratemap_policy *policy = ratemap_find(map, "p");
    int64_t now = ratemap_now(map);

    cr_expect_eq(ratemap_check_at(policy, "k", 1, 1, now + DAYS(1), NULL), RATEMAP_ERR_TIME);
    cr_expect(check_at(policy, "k", 1, now).allowed);
    cr_expect_eq(check_at(policy, "k", 1, now + SECONDS(1)).retry_after_ns, SECONDS(59));
}

Test(check_api, a_lagging_given_time_does_not_undo_a_check_by_the_clock)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy =
            open_algorithm(algorithm, 2, endless_period(), "keys = 1\nwhen_full = deny");
        int64_t long_ago = (int64_t)clock_wall() - DAYS(4 * 366);

        cr_expect_eq(ratemap_check(policy, "key", 3, 2, NULL), RATEMAP_OK);
        cr_expect(!check_at(policy, "key", 1, long_ago).allowed);
        for (uint64_t other = 0; other < 100; other++)
            check_number(policy, other, long_ago, NULL);
        cr_expect_eq(ratemap_check(policy, "key", 3, 1, NULL), RATEMAP_DENIED);
    }
}

Test(check_api, the_clock_does_not_undo_a_check_given_a_time_ahead_of_it)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "1ms", "");

        cr_expect(check_at(policy, "key", 1, (int64_t)clock_wall() + DAYS(2)).allowed);
        cr_expect_eq(ratemap_check(policy, "key", 3, 1, NULL), RATEMAP_DENIED);
    }
}

Test(check_api, the_regions_time_is_the_wall_clock)
{
    uint64_t before = clock_wall();
    uint64_t now = (uint64_t)ratemap_now(open_text("[policy p]\nlimit = 1/s"));

    cr_expect(now + NS_PER_SECOND > before && now < clock_wall() + NS_PER_SECOND);
}

Test(check_api, a_dry_run_admits_what_it_would_deny_with_no_charge_and_no_wait)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, "m", "dry_run = true");
        ratemap_decision fits = check_at(policy, "key", 2, 0);

        cr_expect(fits.reason == RATEMAP_REASON_OK && fits.delay_ns == 0);
        for (int cost = 2; cost <= 4; cost++) {
            ratemap_decision over = (cost == 3 ? peek_at : check_at)(policy, "key", cost, 0);
            cr_expect(over.allowed && over.reason == RATEMAP_REASON_DRY_RUN);
            cr_expect(over.remaining == 1 && over.retry_after_ns == 0 && over.delay_ns == 0);
        }
        cr_expect_eq(ratemap_check_at(policy, "key", 3, 2, 0, NULL), RATEMAP_OK);

        ratemap_stats stats = stats_of(policy);
        cr_expect(stats.allowed == 4 && stats.would_deny == 3 && !stats.denied && !stats.delayed);
    }
}
