/* Worked examples for the fixed window, the sliding log and the sliding counter. */
#include "support/expected_decisions.h"

SUITE(fixed_window);
SUITE(sliding_log);
SUITE(sliding_counter);

#define FIXED         "algorithm = fixed-window\n"
#define FIRST_REQUEST FIXED "align = first-request\n"
#define LOG           "algorithm = sliding-log\n"
#define COUNTER       "algorithm = sliding-counter\n"

Test(fixed_window, a_large_denial_leaves_room_for_a_small_request)
{
    EXPECT_DECISIONS(open_policy(FIXED "limit = 6/20s"), ADMIT(2, 4, 2, 18), DENY(3, 3, 2, 17, 17),
                     ADMIT(4, 2, 0, 16));
}

Test(fixed_window, the_wait_is_the_rest_of_the_window_and_then_the_count_resets)
{
    EXPECT_DECISIONS(open_policy(FIXED "limit = 2/h"), ADMIT(3599, 2, 0, 1),
                     DENY(3599.75, 1, 0, 0.25, 0.25), ADMIT(3600, 2, 0, 3600));
}

Test(fixed_window, only_an_admitted_request_opens_a_first_request_window)
{
    EXPECT_DECISIONS(open_policy(FIRST_REQUEST "limit = 3/30s"), DENY(1, 4, 3, RATEMAP_NEVER, 0),
                     ADMIT(2, 0, 3, 0), ADMIT(11, 1, 2, 30), ADMIT(35, 2, 0, 6),
                     DENY(40, 1, 0, 1, 1), ADMIT(41, 1, 2, 30));
}

Test(fixed_window, a_first_request_window_is_rounded_against_the_caller)
{
    ratemap_policy *policy = open_policy(FIRST_REQUEST "limit = 16000000/s");
    int64_t window = check_at(policy, "key", 16e6, 7).reset_after_ns;

    cr_expect(window >= SECONDS(1) && window < SECONDS(1) + (int64_t)NS_PER_MS);
    cr_expect(!check_at(policy, "key", 1, 7 + window - 1).allowed);
    cr_expect(check_at(policy, "key", 1, 7 + window).allowed);
}

Test(fixed_window, the_largest_n_is_counted_exactly)
{
    EXPECT_DECISIONS(open_policy(FIXED "limit = 1000000000000/m"), ADMIT(0, 1e12 - 1, 1, 60),
                     ADMIT(0, 1, 0, 60), DENY(0, 1, 0, 60, 60));
}

/* With a limit this large, the window number has its minimum width of 16 bits. */
Test(sliding_counter, an_old_count_reappears_only_when_the_window_number_wraps_to_it)
{
    static const struct {
        int64_t windows_later;
        bool meets_old_count;
    } returns[] = {{2, false},    {32768, false}, {65535, false},
                   {65536, true}, {65537, true},  {65538, false}};

    for (size_t i = 0; i < COUNT_OF(returns); i++) {
        ratemap_policy *policy = open_policy(COUNTER "limit = 16000000/s");
        cr_expect(check_at(policy, "key", 16e6, 0).allowed);
        cr_expect_eq(check_at(policy, "key", 1, SECONDS(returns[i].windows_later)).allowed,
                     !returns[i].meets_old_count, "return %zu", i);
    }
}

Test(sliding_log, there_is_no_double_burst_at_a_window_boundary)
{
    EXPECT_DECISIONS(open_policy(LOG "limit = 2/h"), ADMIT(3598, 1, 1, 3600),
                     ADMIT(3599, 1, 0, 3600), DENY(3601, 1, 0, 3597, 3598),
                     DENY(7197.5, 1, 0, 0.5, 1.5), ADMIT(7198, 1, 0, 3600),
                     DENY(7198, 1, 0, 1, 3600));
}

Test(sliding_log, retrying_never_extends_the_wait)
{
    EXPECT_DECISIONS(open_policy(LOG "limit = 1/8s"), ADMIT(1, 1, 0, 8), DENY(3, 1, 0, 6, 6),
                     DENY(8, 1, 0, 1, 1), ADMIT(9, 1, 0, 8));
}

Test(sliding_log, a_cost_waits_for_that_many_entries_to_expire)
{
    EXPECT_DECISIONS(open_policy(LOG "limit = 5/20s"), ADMIT(0, 2, 3, 20), ADMIT(3, 1, 2, 20),
                     ADMIT(7, 2, 0, 20), DENY(8, 2, 0, 12, 19), DENY(8, 3, 0, 15, 19),
                     DENY(21, 4, 2, 6, 6), DENY(21, 6, 2, RATEMAP_NEVER, 6), ADMIT(23, 3, 0, 20));
}

Test(sliding_log, a_fraction_costs_a_whole_entry)
{
    EXPECT_DECISIONS(open_policy(LOG "limit = 3/s"), ADMIT(0, 0.001, 2, 1), ADMIT(0, 1.2, 0, 1));
}

Test(sliding_log, an_entry_is_rounded_against_the_caller)
{
    EXPECT_DECISIONS(open_policy(LOG "limit = 1/s"), ADMIT(1e-9, 1, 0, 1.000000999),
                     DENY(1.000000999, 1, 0, 1e-9, 1e-9), ADMIT(1.000001, 1, 0, 1));
}

Test(sliding_log, the_largest_n_fills_and_drains)
{
    EXPECT_DECISIONS(open_policy(LOG "limit = 16000/m\nkeys = 1"), ADMIT(0, 9000, 7000, 60),
                     ADMIT(30, 7000, 0, 60), DENY(59, 1, 0, 1, 31), ADMIT(60, 9000, 0, 60),
                     DENY(60, 7001, 0, 60, 60), ADMIT(120, 16000, 0, 60));
}

Test(sliding_counter, the_previous_window_is_weighted_by_the_rest_of_the_current_one)
{
    EXPECT_DECISIONS(open_policy(COUNTER "limit = 50/100s"), ADMIT(10, 40, 10, 190),
                     ADMIT(160, 34, 0, 140), DENY(160, 1, 0, 1e-9, 140), ADMIT(161, 1, 0, 139));
}

Test(sliding_counter, a_wait_may_end_inside_the_next_window)
{
    EXPECT_DECISIONS(open_policy(COUNTER "limit = 8/40s"), ADMIT(30, 8, 0, 50),
                     DENY(35, 3, 0, 15.000000001, 45), DENY(50, 3, 2, 1e-9, 30),
                     ADMIT(50.000000001, 3, 0, 69.999999999));
}

Test(sliding_counter, two_idle_windows_clear_the_count)
{
    EXPECT_DECISIONS(open_policy(COUNTER "limit = 8/40s"), ADMIT(39, 8, 0, 41), ADMIT(80, 8, 0, 80),
                     ADMIT(40000000, 8, 0, 80));
}

Test(sliding_counter, a_refund_extends_into_the_previous_window)
{
    ratemap_policy *policy = open_policy(COUNTER "limit = 8/40s");

    EXPECT_DECISIONS(policy, ADMIT(0, 8, 0, 80), ADMIT(79, 8, 0, 41));
    cr_expect_eq(refund_at(policy, "key", 15, SECONDS(79)).reset_after_ns, SECONDS(1));
    cr_expect_eq(refund_at(policy, "key", 1e300, SECONDS(79)).reset_after_ns, 0);
}
