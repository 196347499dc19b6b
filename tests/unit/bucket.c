/* Worked examples for the token bucket and the leaky bucket. */
#include "support/expected_decisions.h"

SUITE(token_bucket);
SUITE(leaky_bucket);

Test(token_bucket, a_denial_keeps_the_partial_refill)
{
    EXPECT_DECISIONS(open_policy("limit = 2/s\nburst = 3"), ADMIT(0, 3, 0, 1.5),
                     DENY(0.2, 1, 0.4, 0.3, 1.3), DENY(0.4, 1, 0.8, 0.1, 1.1),
                     ADMIT(0.5, 1, 0, 1.5));
}

Test(token_bucket, a_long_idle_time_refills_only_up_to_the_burst)
{
    EXPECT_DECISIONS(open_policy("limit = 1/70ms\nburst = 2"), ADMIT(0, 2, 0, 0.14),
                     ADMIT(500, 2, 0, 0.14), DENY(500, 1, 0, 0.07, 0.14));
}

Test(token_bucket, a_wait_is_an_exact_fraction_of_the_period)
{
    EXPECT_DECISIONS(open_policy("limit = 1/1.25s"), ADMIT(0, 1, 0, 1.25), DENY(0.25, 1, 0.2, 1, 1),
                     DENY(1.249999999, 1, 0.9999999992, 1e-9, 1e-9), ADMIT(1.25, 1, 0, 1.25));
}

Test(token_bucket, rates_with_a_fractional_nanosecond_interval_do_not_drift)
{
    static const int rates[] = {3, 7, 17, 9999, 99991, 999983};

    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        ratemap_policy *policy = open_policy("limit = %d/s", rates[i]);
        int wrong = 0;
        for (int64_t second = 1800000000; second < 1800050000; second++) {
            wrong += !check_at(policy, "key", rates[i], SECONDS(second)).allowed;
            wrong += check_at(policy, "key", 0.001, SECONDS(second)).allowed;
        }
        cr_expect_eq(wrong, 0, "%d/s", rates[i]);
    }
}

Test(token_bucket, the_fastest_rates_survive_twenty_idle_years)
{
    static const double rates[] = {1e6, 9999, 14e6, 123456789, 1e10};

    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        ratemap_policy *policy = open_policy("limit = %.0f/s", rates[i]);
        for (int64_t now = 0, idle_days = 1; idle_days <= 7320; idle_days += 3660 - 1) {
            now += DAYS(idle_days);
            cr_expect(check_at(policy, "key", rates[i], now).allowed, "%.0f/s", rates[i]);
            cr_expect(!check_at(policy, "key", 1, now).allowed, "%.0f/s", rates[i]);
        }
    }
}

Test(token_bucket, a_wait_that_overflows_saturates)
{
    ratemap_policy *policy = open_policy("limit = 1/366d\nburst = 400");

    cr_expect_eq(check_at(policy, "key", 1, 0).reset_after_ns, DAYS(366));
    cr_expect_eq(check_at(policy, "key", 399, 0).reset_after_ns, INT64_MAX);
    cr_expect_eq(check_at(policy, "key", 1, 0).retry_after_ns, DAYS(366));
    cr_expect_eq(check_at(policy, "key", 400, 0).retry_after_ns, INT64_MAX);
}

Test(token_bucket, the_largest_burst_still_counts_thousandths)
{
    ratemap_policy *policy = open_policy("limit = 1/d\nburst = 1000000000000");

    cr_expect(check_at(policy, "key", 999999999999.999, 0).allowed);
    cr_expect(!check_at(policy, "key", 0.002, 0).allowed);
    cr_expect(check_at(policy, "key", 0.001, 0).allowed);
}

Test(token_bucket, a_rate_of_zero_denies_all_whatever_the_burst)
{
    EXPECT_DECISIONS(open_policy("limit = 0/s\nburst = 5"), DENY(0, 1, 0, RATEMAP_NEVER, 0),
                     DENY(900, 0.001, 0, RATEMAP_NEVER, 0), ADMIT(900, 0, 0, 0));
}

Test(token_bucket, the_burst_defaults_to_n_and_at_least_one)
{
    cr_expect_eq(peek_at(open_policy("limit = 2.5/s"), "key", 1, 0).limit, 2.5);
    cr_expect_eq(peek_at(open_policy("limit = 0.25/s"), "key", 1, 0).limit, 1);
}

Test(token_bucket, a_time_that_goes_backwards_does_not_refill_twice)
{
    EXPECT_DECISIONS(open_policy("limit = 1/s\nburst = 2"), ADMIT(10, 2, 0, 2), DENY(5, 1, 0, 1, 2),
                     DENY(10, 1, 0, 1, 2), ADMIT(11, 1, 0, 2), DENY(11, 1, 0, 1, 2));
}

Test(leaky_bucket, a_burst_leaves_at_the_steady_rate)
{
    EXPECT_DECISIONS(open_policy("algorithm = leaky-bucket\nlimit = 4/s\nqueue = 2"),
                     ADMIT(0, 1, 2, 0.25), DELAY(0, 1, 1, 0.5, 0.25), DELAY(0, 1, 0, 0.75, 0.5),
                     DENY(0, 1, 0, 0.25, 0.75), DELAY(0.25, 1, 0, 0.75, 0.5), ADMIT(9, 1, 2, 0.25));
}

Test(leaky_bucket, the_burst_passes_without_a_delay)
{
    EXPECT_DECISIONS(open_policy("algorithm = leaky-bucket\nlimit = 1/s\nburst = 3\nqueue = 1"),
                     ADMIT(0, 3, 1, 3), DELAY(0.5, 1, 0.5, 3.5, 0.5));
}

Test(leaky_bucket, the_queue_defaults_to_n)
{
    ratemap_policy *policy = open_policy("algorithm = leaky-bucket\nlimit = 6/m");
    cr_expect_eq(peek_at(policy, "key", 1, 0).limit, 7);
}
