#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "nginx/histogram.h"
#include "runner/percentile.h"
#include "runner/traffic.h"

TestSuite(bench, .timeout = 60);

Test(bench, a_histograms_percentile_is_at_most_a_sixteenth_too_low)
{
    static struct histogram histogram;

    cr_assert_eq(histogram_percentile(&histogram, 1000), 0);
    for (uint64_t ns = 0; ns < UINT64_MAX / 2; ns += 1 + ns / 50) {
        histogram_clear(&histogram);
        for (int i = 0; i < 1000; i++)
            histogram_add(&histogram, i < 998 ? 0 : i == 998 ? ns : UINT64_MAX);

        uint64_t found = histogram_percentile(&histogram, 999);
        cr_assert(found <= ns && found >= ns - ns / 16 &&
                  histogram_percentile(&histogram, 998) == 0);
    }
}

static size_t uses_of(struct key key, const struct key *keys, size_t count)
{
    size_t uses = 0;

    for (size_t i = 0; i < count; i++)
        uses += memcmp(&keys[i], &key, KEY_BYTES) == 0;
    return uses;
}

Test(bench, a_percentile_is_the_nearest_rank)
{
    int64_t times[2000];

    for (int64_t i = 0; i < 2000; i++)
        times[i] = 2000 - i;
    sort_times(times, 2000);
    cr_assert_eq(percentile(times, 2000, 500), 1000);
    cr_assert_eq(percentile(times, 2000, 999), 1998);
    cr_assert_eq(percentile(times, 3, 500), 2);
    cr_assert_eq(percentile(times, 1, 999), 1);
}

Test(bench, zipf_draws_each_rank_in_proportion_to_its_inverse)
{
    const double harmonic_10 = 7381.0 / 2520, draws = 200000;
    uint64_t random = 0, counts[10] = {0};

    for (int i = 0; i < draws; i++) {
        uint64_t index = random_zipf(&random, 10);
        cr_assert_lt(index, 10);
        counts[index]++;
    }
    for (int rank = 1; rank <= 10; rank++) {
        double expected = draws / rank / harmonic_10;
        cr_assert_float_eq((double)counts[rank - 1], expected, 4 * sqrt(expected));
    }
}

Test(bench, uniform_traffic_uses_only_its_own_keys_and_all_alike)
{
    struct job job = {.keys = 4, .processes = 2, .own_keys = true};
    struct traffic traffic =
        traffic_draw(&(struct source){&job, .process = 1}, ORDER_UNIFORM, 4000);
    size_t all = 0;

    cr_assert_arr_eq(key_numbered(42).bytes, "id:000000042", KEY_BYTES);
    for (uint64_t number = 4; number < 8; number++) {
        size_t uses = uses_of(key_numbered(number), traffic.keys, 4000);
        cr_assert_float_eq((double)uses, 1000, 100);
        all += uses;
    }
    cr_assert_eq(all, 4000);
    traffic_free(traffic);
}

Test(bench, a_interval_ends_just_before_a_key_would_repeat_too_often)
{
    struct job job = {.keys = 100, .processes = 1, .repeats = 3};
    struct traffic traffic = traffic_draw(&(struct source){.job = &job}, ORDER_ZIPF, 1000);
    const struct key *keys = traffic.keys;

    for (size_t interval = 0; interval < traffic.intervals; interval++) {
        size_t length = traffic.interval_lengths[interval];
        for (size_t i = 0; i < length; i++)
            cr_assert_leq(uses_of(keys[i], keys, length), 3);
        if (interval + 1 < traffic.intervals)
            cr_assert_eq(uses_of(keys[length], keys, length), 3);
        keys += length;
    }
    cr_assert_eq(keys, traffic.keys + 1000);
    traffic_free(traffic);
}
