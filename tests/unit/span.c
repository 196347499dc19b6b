/* Parsing numbers from a span. */
#include "base/span.h"
#include "support/criterion_helpers.h"

SUITE(span);

Test(span, a_number_beyond_64_bits_does_not_wrap)
{
    static const char *const too_large[] = {"18446744073709551616", "18446744073709551620",
                                            "36893488147419103233", "184467440737095516150"};
    uint64_t number;

    cr_expect(span_read_number(span_of("18446744073709551615"), UINT64_MAX, &number));
    cr_expect_eq(number, UINT64_MAX);
    for (size_t i = 0; i < COUNT_OF(too_large); i++)
        cr_expect_not(span_read_number(span_of(too_large[i]), UINT64_MAX, &number), "%s",
                      too_large[i]);
}
