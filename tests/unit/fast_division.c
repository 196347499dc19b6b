/* The multiplications that replace divisions in a check. */
#include "support/criterion_helpers.h"

SUITE(fast_division);

static uint64_t random_bits(uint64_t *seed, unsigned most)
{
    return 1 + random_below(seed, UINT64_MAX >> (64 - most + random_below(seed, most)));
}

Test(fast_division, multiplying_by_the_fraction_equals_dividing)
{
    uint64_t seed = 0;
    int wrong = 0;

    for (int i = 0; i < 1000000; i++) {
        uint64_t numerator = random_bits(&seed, 63), denominator = random_bits(&seed, 64);
        struct ratio ratio = ratio_of(numerator, denominator);
        uint64_t any = random_bits(&seed, 63), on_boundary = any / denominator * denominator;
        const uint64_t times[] = {any, on_boundary, subtract_or_zero(on_boundary, 1), INT64_MAX};

        for (size_t j = 0; j < COUNT_OF(times); j++)
            wrong += ratio_at(&ratio, times[j]) !=
                     (uint64_t)((uint128)times[j] * numerator / denominator);
    }
    cr_expect_eq(wrong, 0);
}

Test(fast_division, multiplying_by_a_divisors_factor_equals_dividing)
{
    uint64_t seed = 0;
    int wrong = 0;

    for (unsigned i = 0; i < 1000000; i++) {
        uint64_t near_a_power = (UINT64_C(1) << i / 3 % 63) + i % 3 - (i / 3 % 63 > 0);
        uint64_t value = i < 1000 ? near_a_power : random_bits(&seed, 63);
        uint64_t any = random_bits(&seed, 63) - 1, last_whole = INT64_MAX / value * value;
        const uint64_t dividends[] = {any, any / value * value, last_whole,
                                      subtract_or_zero(last_whole, 1), INT64_MAX};

        for (size_t j = 0; j < COUNT_OF(dividends); j++)
            wrong += divide(dividends[j], divisor_of(value)) != dividends[j] / value;
    }
    cr_expect_eq(wrong, 0);
}
