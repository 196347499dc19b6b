/* Random call sequences on each algorithm, compared with support/reference_model.h. */
#include <math.h>
#include <stdlib.h>

#include "support/model_comparison.h"

SUITE(reference_model);

static ratemap_policy *open_model_policy(const struct model_limit *limit)
{
    return open_policy("%s\nkeys = 4", model_settings(limit).text);
}

static void resize(ratemap_policy *policy, const char *settings, int keys)
{
    apply_policy(policy, "%s\nkeys = %d", settings, keys);
}

static void compare_with_model(const struct model_case *model_case, uint64_t seed)
{
    run_model_case(model_case,
                   (struct tested_policy){open_model_policy(&model_case->limit), 6000,
                                          SECONDS(seed % 2 * 1800000000), NULL, resize},
                   seed);
}

#define COMPARE_WITH_MODEL(...)                                                                    \
    do {                                                                                           \
        const struct model_case cases[] = {__VA_ARGS__};                                           \
        for (size_t i = 0; i < COUNT_OF(cases); i++)                                               \
            compare_with_model(&cases[i], i);                                                      \
    } while (0)

Test(reference_model, a_token_bucket_matches_the_model)
{
    COMPARE_WITH_MODEL({{TOKEN, 3000, SECONDS(1), 3000, 0}, 1, 0, 1},
                       {{TOKEN, 500, SECONDS(1), 30000, 0}, 1, 0, 1},
                       {{TOKEN, 7000, SECONDS(60), 2500, 0}, 1, 0, 1},
                       {{TOKEN, 200000, DAYS(1), 20000, 0}, 1, 0, 1},
                       {{TOKEN, 1000, 13 * MS, 1000, 0}, 1, 0, 1},
                       {{TOKEN, 9999000, SECONDS(1), 9999000, 0}, US, 1, 1},
                       {{TOKEN, 1234567, SECONDS(61), 1000000, 0}, MS, 1, 1},
                       {{TOKEN, 1000000000, SECONDS(1), 1000000000, 0}, 1, 0, 1},
                       {{TOKEN, 10000000000000, SECONDS(1), 1000000000000000, 0}, 1, 0, 1000});
}

Test(reference_model, a_leaky_bucket_matches_the_model)
{
    COMPARE_WITH_MODEL({{LEAKY, 10000, SECONDS(1), 1000, 3000}, 1, 0, 1},
                       {{LEAKY, 3000, SECONDS(7), 2000, 0}, 1, 0, 1},
                       {{LEAKY, 9999000, SECONDS(1), 500, 9999000}, US, 1, 1});
}

Test(reference_model, a_fixed_window_matches_the_model)
{
    COMPARE_WITH_MODEL({{FIXED, 1000, MS, 0, 0}, 1, 0, 1},
                       {{FIXED, 10000, SECONDS(7), 0, 0}, 1, 0, 1},
                       {{FIXED, 4000000, DAYS(1), 0, 0}, 1, 0, 1},
                       {{FIXED, 1000000000000000, SECONDS(60), 0, 0}, 1, 0, 10});
}

Test(reference_model, a_fixed_window_from_the_first_request_matches_the_model)
{
    COMPARE_WITH_MODEL({{FIRST_REQUEST, 2000, MS, 0, 0}, US, 0, 1},
                       {{FIRST_REQUEST, 10000, SECONDS(7), 0, 0}, US, 0, 1},
                       {{FIRST_REQUEST, 4000000, DAYS(1), 0, 0}, MS, 0, 1},
                       {{FIRST_REQUEST, 16000000000, DAYS(2), 0, 0}, SECONDS(1), 0, 1000});
}

Test(reference_model, a_sliding_log_matches_the_model)
{
    COMPARE_WITH_MODEL(
        {{LOG, 1000, MS, 0, 0}, US, 0, 1}, {{LOG, 7000, SECONDS(10), 0, 0}, US, 0, 1},
        {{LOG, 16000, SECONDS(900), 0, 0}, US, 0, 1}, {{LOG, 200000, DAYS(1), 0, 0}, US, 0, 1},
        {{LOG, 16000000, SECONDS(1), 0, 0}, US, 0, 1});
}

Test(reference_model, a_sliding_counter_matches_the_model)
{
    COMPARE_WITH_MODEL({{COUNTER, 1000, MS, 0, 0}, 1, 0, 1},
                       {{COUNTER, 10000, SECONDS(7), 0, 0}, 1, 0, 1},
                       {{COUNTER, 4000000, DAYS(1), 0, 0}, 1, 0, 1},
                       {{COUNTER, 16000000000, SECONDS(60), 0, 0}, 1, 0, 1000});
}

static int64_t random_magnitude(uint64_t *seed, int digits_max)
{
    return 1 + (int64_t)random_below(
                   seed, (uint64_t)pow(10, 1 + (double)random_below(seed, (uint64_t)digits_max)));
}

/* For arbitrary rates and times the model may differ by a tick, but retry_after must still hold. */
Test(reference_model, a_buckets_retry_after_is_sufficient_and_within_a_microsecond_of_exact)
{
    uint64_t seed = 0;

    for (int round = 0; round < 400; round++) {
        static struct model model;
        model = (struct model){.limit = {TOKEN, random_magnitude(&seed, 9) * 1000,
                                         (100 + random_magnitude(&seed, 8)) * MS,
                                         random_magnitude(&seed, 6) * 1000, 0}};
        ratemap_policy *policy = open_model_policy(&model.limit);
        int64_t now = (int64_t)random_below(&seed, UINT64_C(1) << 62);

        cr_assert(check_at(policy, "key", (double)model.limit.burst_milli / 1000, now).allowed);
        model_check(&model, now, model.limit.burst_milli);
        int64_t wait = check_at(policy, "key", 1, now).retry_after_ns;

        cr_assert_leq(llabs(wait - model_check(&model, now, 1000).retry_after_ns), US, "%d", round);
        cr_assert(!check_at(policy, "key", 1, now + wait - 1).allowed, "round %d", round);
        cr_assert(check_at(policy, "key", 1, now + wait).allowed, "round %d", round);
    }
}
