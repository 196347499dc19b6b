#include <criterion/criterion.h>
#include <stdlib.h>

#include "cluster/overshoot.h"
#include "runner/support.h"
#include "runner/timer.h"

TestSuite(cluster, .timeout = 60);

/* Each is admitted, and takes a nanosecond. The limit is 2 in 1,000 ns. */
static int64_t overshoot_at(const char *algorithm, const int64_t *times)
{
    struct schedule *schedule = allocate_shared(sizeof *schedule + 8 * sizeof(struct attempt));

    for (; *times; times++)
        schedule->attempts[schedule->count++] =
            (struct attempt){.begin_ns = *times, .end_ns = *times + 1, .admitted = true};
    return overshoot_of(schedule, 1, (struct limit){algorithm, 2, 1000});
}

#define OVERSHOOT(algorithm, ...) overshoot_at(algorithm, (int64_t[]){__VA_ARGS__, 0})

Test(cluster, a_bucket_overshoots_if_a_token_comes_before_its_refill)
{
    cr_assert_eq(OVERSHOOT("token-bucket", 100, 100, 600), 0);
    cr_assert_eq(OVERSHOOT("token-bucket", 100, 100, 590, 9000), 1);
}

Test(cluster, a_fixed_window_overshoots_only_within_one_window)
{
    cr_assert_eq(OVERSHOOT("fixed-window", 900, 900, 1000, 1000), 0);
    cr_assert_eq(OVERSHOOT("fixed-window", 900, 1000, 1000, 1900), 1);
    cr_assert_eq(OVERSHOOT("fixed-window", 999, 1000, 1000), 0);
}

Test(cluster, a_sliding_counter_overshoots_by_what_the_window_before_still_weighs)
{
    cr_assert_eq(OVERSHOOT("sliding-counter", 900, 900, 1100, 1600), 0);
    cr_assert_eq(OVERSHOOT("sliding-counter", 900, 900, 1100, 1400), 1);
    cr_assert_eq(OVERSHOOT("sliding-counter", 900, 900, 2100, 2100), 0);
}

Test(cluster, a_skewed_load_gives_one_host_its_share)
{
    struct load load = {.hosts = 4,
                        .callers = 2,
                        .keys = 1,
                        .rate = 10000,
                        .milliseconds = 1000,
                        .hot_percent = 90};
    const struct schedule *schedule = load_generate(&load);
    int counts[4] = {0};

    for (size_t i = 0; i < schedule->count; i++)
        counts[schedule->attempts[i].host]++;
    cr_assert_leq(abs(counts[0] - 9000), 150);
    for (size_t host = 1; host < 4; host++)
        cr_assert_leq(abs(counts[host] - 333), 90);
}

Test(cluster, a_moving_load_visits_the_hosts_in_turn)
{
    struct load load = {.hosts = 2, .callers = 1, .keys = 1, .rate = 1000, .milliseconds = 900};

    load.hot_percent = 100;
    load.move_ms = 300;
    const struct schedule *schedule = load_generate(&load);
    cr_assert_eq(schedule->count, 900);
    for (size_t i = 0; i < schedule->count; i++) {
        int64_t due_ms = schedule->attempts[i].due_ns / NS_PER_MS;
        cr_assert_eq(schedule->attempts[i].host, due_ms >= 300 && due_ms < 600);
    }
}
