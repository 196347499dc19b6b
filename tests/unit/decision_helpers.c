/* The helpers for adapters: parsing a cost, handling a check's permits, and waiting. */
#include <string.h>

#include "base/clock.h"
#include "support/worker_fixture.h"

SUITE(decision_helpers);

Test(decision_helpers, a_cost_is_a_decimal_number_of_any_length)
{
    const ratemap_text invalid[] = {TEXT(""),      TEXT("-1"),  TEXT(" 1"),
                                    TEXT("1\0"),   TEXT("nan"), TEXT("0x1"),
                                    TEXT("1e999"), TEXT("1e"),  {NULL, 1}};
    char digits[200];
    double cost;

    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        cr_expect_not(ratemap_parse_cost(invalid[i], &cost), "%zu", i);
    cr_expect(ratemap_parse_cost((ratemap_text){"2.55", 3}, &cost) && cost == 2.5);
    cr_expect(ratemap_parse_cost(TEXT("1e-999"), &cost) && cost > 0);
    memset(digits, '0', sizeof digits);
    digits[sizeof digits - 1] = '7';
    cr_expect(ratemap_parse_cost((ratemap_text){digits, sizeof digits}, &cost) && cost == 7);
}

Test(decision_helpers, a_permit_that_appears_twice_is_renewed_and_released_once)
{
    ratemap_policy *policy = open_policy("algorithm = concurrency\nlimit = 4\nhold = 1h");
    ratemap_request requests[] = {request_for(policy, "a", 1), request_for(policy, "b", 3),
                                  request_for(policy, "a", 1)};
    ratemap_decision out, each[3];

    cr_assert_eq(ratemap_check_all(requests, 3, &out, each), RATEMAP_OK);
    cr_expect_eq(ratemap_decision_source(&out, each, 3), 1);
    cr_expect_eq(ratemap_permit_count(each, 3), 2);
    cr_expect_eq(ratemap_renew_all(each, 3), RATEMAP_OK);
    cr_expect_eq(ratemap_release_all(each, 3), RATEMAP_OK);
    cr_expect_eq(ratemap_release_all(each, 3), RATEMAP_DENIED);
    cr_expect_eq(ratemap_renew_all(each, 0), RATEMAP_DENIED);
}

Test(decision_helpers, waiting_sleeps_for_the_delay_and_ages_the_decision)
{
    ratemap_decision decision = {.delay_ns = NS_PER_MS, .reset_after_ns = 3 * NS_PER_MS};
    uint64_t earliest_ns = clock_steady(NS_PER_MS);

    ratemap_decision_wait(&decision);
    cr_expect_geq(clock_steady(0), earliest_ns);
    ratemap_decision_age(&decision, -1);
    cr_expect(decision.reset_after_ns == 2 * NS_PER_MS && decision.more_after_ns == 0);
}
