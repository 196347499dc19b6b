/* How a key's usage is converted when its policy changes. */
#include "support/expected_decisions.h"
#include "table/insert.h"

SUITE(migration);

static void change_to(ratemap_policy *policy, size_t algorithm, int count, const char *period)
{
    apply_policy(policy, "%skeys = 1", algorithm_settings(algorithm, count, period).text);
}

Test(migration, a_raised_limit_gives_the_difference_at_once)
{
    ratemap_policy *policy = open_policy("limit = 10/m");

    EXPECT_DECISIONS(policy, ADMIT(0, 10, 0, 60));
    apply_policy(policy, "limit = 15/m");
    EXPECT_DECISIONS(policy, ADMIT(0, 5, 0, 60), DENY(0, 1, 0, 4, 60));
}

Test(migration, a_lowered_limit_keeps_what_was_used_and_not_what_was_left)
{
    ratemap_policy *policy = open_policy("limit = 100/m");

    EXPECT_DECISIONS(policy, ADMIT(0, 1, 99, 0.6));
    apply_policy(policy, "limit = 5/m");
    EXPECT_DECISIONS(policy, ADMIT(0, 0, 4, 12));
}

Test(migration, a_key_above_the_new_limit_is_denied_until_it_has_drained)
{
    ratemap_policy *policy = open_policy("limit = 10/m");

    EXPECT_DECISIONS(policy, ADMIT(0, 10, 0, 60));
    apply_policy(policy, "limit = 5/m");
    EXPECT_DECISIONS(policy, DENY(0, 1, 0, 72, 120), DENY(60, 1, 0, 12, 60), ADMIT(72, 1, 0, 60));
}

Test(migration, a_log_keeps_its_times)
{
    ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 4/10s");

    EXPECT_DECISIONS(policy, ADMIT(0, 1, 3, 10), ADMIT(1, 1, 2, 10), ADMIT(2, 1, 1, 10),
                     ADMIT(3, 1, 0, 10));
    apply_policy(policy, "algorithm = sliding-log\nlimit = 2/10s");
    EXPECT_DECISIONS(policy, DENY(4, 1, 0, 8, 9));
    apply_policy(policy, "algorithm = sliding-log\nlimit = 5/20s");
    EXPECT_DECISIONS(policy, DENY(4, 2, 1, 18, 19), DENY(4, 5, 1, 19, 19), ADMIT(22, 4, 0, 20));
}

Test(migration, a_window_of_the_same_length_keeps_its_end_and_its_previous_count)
{
    ratemap_policy *anchored = open_algorithm(ALGORITHM_anchored_window, 10, "m", "");
    ratemap_policy *counter = open_algorithm(ALGORITHM_sliding_counter, 10, "m", "");

    EXPECT_DECISIONS(anchored, ADMIT(7, 10, 0, 60), DENY(30, 1, 0, 37, 37));
    change_to(anchored, ALGORITHM_anchored_window, 5000, "m");
    EXPECT_DECISIONS(anchored, ADMIT(30, 0, 4990, 37));

    EXPECT_DECISIONS(counter, ADMIT(0, 10, 0, 120), ADMIT(90, 2, 3, 90));
    change_to(counter, ALGORITHM_sliding_counter, 50000, "m");
    EXPECT_DECISIONS(counter, ADMIT(90, 0, 49993, 90), ADMIT(108, 0, 49996, 72));
}

Test(migration, a_window_of_another_length_is_charged_at_the_change)
{
    ratemap_policy *policy = open_algorithm(ALGORITHM_anchored_window, 10, "m", "");

    EXPECT_DECISIONS(policy, ADMIT(0, 10, 0, 60), DENY(50, 1, 0, 10, 10));
    change_to(policy, ALGORITHM_anchored_window, 10, "30s");
    EXPECT_DECISIONS(policy, DENY(50, 1, 0, 30, 30));
}

Test(migration, no_count_is_lost_between_any_two_algorithms_and_limits)
{
    FOR_ALGORITHMS (from) {
        FOR_ALGORITHMS (to) {
            ratemap_policy *policy = open_algorithm(from, 10, "m", "keys = 1");

            for (int i = 0; i < 10; i++)
                check_at(policy, "key", 1, SECONDS(5));
            change_to(policy, to, 15, "m");
            cr_expect_eq(remaining_at(policy, 0), 5, "%zu to %zu", from, to);
            change_to(policy, to, 5, "h");
            cr_expect_eq(peek_at(policy, "key", 1, 0).debt, 5, "%zu to %zu", from, to);
            change_to(policy, from, 0, "s");
            cr_expect_eq(check_at(policy, "key", 1, 0).reason, RATEMAP_REASON_TOO_COSTLY);
            change_to(policy, to, 12, "m");
            cr_expect_eq(remaining_at(policy, 0), 2, "%zu to %zu", from, to);
            cr_expect_eq(remaining_at(policy, SECONDS(125)), 12, "%zu to %zu", from, to);
        }
    }
}

Test(migration, a_fraction_is_rounded_against_the_caller)
{
    ratemap_policy *policy = open_policy("limit = 10/m");

    check_at(policy, "key", 2.001, 0);
    change_to(policy, ALGORITHM_sliding_log, 10, "m");
    cr_expect_eq(remaining_at(policy, 0), 7);
}

Test(migration, a_table_at_capacity_migrates_every_key)
{
    static const int sizes[] = {100000, 250001, 100000};
    ratemap_policy *policy = open_policy("limit = 1/d\nkeys = 100k");
    int admitted = 0;

    for (size_t i = 0; i <= COUNT_OF(sizes); i++) {
        for (uint64_t key = 0; key < 100000; key++)
            admitted += check_number(policy, key, 0, NULL) == RATEMAP_OK;
        if (i < COUNT_OF(sizes))
            apply_policy(policy, "limit = 1/%zud\nkeys = %d", i + 2, sizes[i]);
    }
    cr_expect_eq(admitted, 100000);
    cr_expect(stats_of(policy).live_keys == 100000 && stats_of(policy).evicted == 0);
}

Test(migration, a_table_too_small_for_its_keys_keeps_those_that_have_used_most)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 5, "d", "keys = 1000\nwhen_full = deny");

        check_at(policy, "key", 5, 0);
        for (uint64_t key = 1; key < 1000; key++)
            check_number(policy, key, 0, NULL);
        apply_policy(policy, "%skeys = 1\nwhen_full = deny",
                     algorithm_settings(algorithm, 5, "d").text);
        cr_expect_eq(check_at(policy, "key", 1, 0).reason, RATEMAP_REASON_LIMIT);
        cr_expect_eq(stats_of(policy).live_keys, CANDIDATES);
        cr_expect_eq(stats_of(policy).evicted, 1000 - CANDIDATES);
    }
}
