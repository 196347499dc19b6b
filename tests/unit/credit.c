/* Credits: one-off amounts that are spent after the regular allowance. */
#include <math.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"
#include "support/records.h"

SUITE(credit);

#define START DAYS(20000)
#define HOUR  SECONDS(3600)

/* A policy of 10 an hour, whose key has used 1 at START and has a credit of 5. */
static ratemap_policy *open_with_credit(void)
{
    ratemap_policy *policy = open_policy("algorithm = fixed-window\nlimit = 10/h\n"
                                         "[policy none]\nlimit = 0/h");

    check_at(policy, "key", 1, START);
    grant(policy, "key", 5);
    return policy;
}

Test(credit, credit_is_spent_after_the_regular_allowance)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 10, endless_period(), "");

        grant(policy, "key", 3);
        grant(policy, "key", 2);
        cr_expect_eq(admitted_of(policy, "key", 10), 10);
        cr_expect_eq(key_info(policy, "key").credit, 5, "%s", algorithms[algorithm]->name);
        cr_expect_eq(admitted_of(policy, "key", 10), 5, "%s", algorithms[algorithm]->name);
        cr_expect_eq(lround(key_info(policy, "key").used), 10);
        cr_expect_eq(admitted_of(policy, "other", 20), 10);
    }
}

Test(credit, remaining_includes_credit_and_the_limit_does_not)
{
    ratemap_decision decision = check_at(open_with_credit(), "key", 1, START);

    cr_expect_eq(decision.limit, 10);
    cr_expect_eq(decision.remaining, 8 + 5);
}

Test(credit, one_request_may_take_from_both_but_a_denied_one_takes_nothing)
{
    ratemap_policy *policy = open_with_credit();

    cr_expect_not(check_at(policy, "key", 15, START).allowed);
    cr_expect(peek_at(policy, "key", 14, START).allowed);
    cr_expect_eq(check_at(policy, "key", 12, START).remaining, 2);
    cr_expect_str_eq(listed_records(policy->map, NULL), "credit p key 2");
}

Test(credit, a_request_that_another_limit_denies_keeps_its_credit)
{
    ratemap_policy *policy = open_with_credit();
    ratemap_request both[] = {request_for(policy, "key", 12),
                              request_for(ratemap_find(policy->map, "none"), "key", 1)};

    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i].flags = RATEMAP_AT;
        both[i].now_ns = START;
    }
    cr_expect_eq(ratemap_check_all(both, 2, NULL, NULL), RATEMAP_DENIED);
    cr_expect_eq(remaining_at(policy, START), 9 + 5);
    cr_expect_str_eq(listed_records(policy->map, NULL), "credit p key 5");
}

Test(credit, a_refund_restores_credit_first_but_never_more_than_was_granted)
{
    ratemap_policy *policy = open_with_credit();

    check_at(policy, "key", 12, START);
    cr_expect_eq(refund_at(policy, "key", 2, START).remaining, 4);
    cr_expect_str_eq(listed_records(policy->map, NULL), "credit p key 4");
    cr_expect_eq(refund_at(policy, "key", 100, START).remaining, 10 + 5);
}

Test(credit, a_charge_becomes_debt_only_after_the_credit)
{
    ratemap_decision decision = charge_at(open_with_credit(), "key", 16, START);

    cr_expect_eq(decision.remaining, 0);
    cr_expect_eq(decision.debt, 2);
}

Test(credit, credit_ends_with_a_fixed_window)
{
    ratemap_policy *policy = open_with_credit();

    cr_expect_eq(remaining_at(policy, START + HOUR - 1), 9 + 5);
    cr_expect_eq(remaining_at(policy, START + HOUR), 10);
}

Test(credit, other_credit_ends_after_its_duration_or_a_day)
{
    ratemap_policy *policy = open_policy("limit = 10/h");

    check_at(policy, "other", 1, START);
    grant(policy, "key", 5);
    must_set(policy->map,
             RECORD(RATEMAP_RECORD_CREDIT, policy, "brief", .amount = 5, .duration_ns = HOUR));
    cr_expect_eq(peek_at(policy, "brief", 0, START + HOUR - 1).remaining, 15);
    cr_expect_eq(peek_at(policy, "brief", 0, START + HOUR).remaining, 10);
    cr_expect_eq(remaining_at(policy, START + DAYS(1) - 1), 15);
    cr_expect_eq(remaining_at(policy, START + DAYS(1)), 10);
}

Test(credit, credit_survives_an_apply_and_adds_to_an_override)
{
    ratemap_policy *policy = open_with_credit();

    override(policy, "key", "20/h");
    check_at(policy, "key", 21, START);
    apply_policy(policy, "algorithm = fixed-window\nlimit = 11/h");
    cr_expect_eq(remaining_at(policy, START), 3);
    cr_expect_eq(must_clear(policy->map, RECORD(RATEMAP_RECORD_CREDIT, policy, "key")), 1);
    cr_expect_eq(remaining_at(policy, START), 0);
}

Test(credit, an_amount_that_is_not_a_positive_number_is_refused)
{
    ratemap_policy *policy = open_policy("limit = 10/h");
    static const double amounts[] = {0, -1, NAN, INFINITY, 1e13};

    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        cr_expect_eq(ratemap_record_set(
                         policy->map,
                         RECORD(RATEMAP_RECORD_CREDIT, policy, "key", .amount = amounts[i]), NULL),
                     RATEMAP_ERR_ARGUMENT);
}

static int64_t check_often(void *policy, int index)
{
    int64_t admitted = 0;

    for (int i = 0; i < 2000; i++) {
        int cost = 1 + (i < 1000 && (i + index) % 3 == 0);
        admitted += ratemap_check(policy, "key", 3, cost, NULL) == RATEMAP_OK ? cost : 0;
    }
    return admitted;
}

Test(credit, racing_processes_spend_exactly_the_allowance_and_the_credit)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 101, endless_period(), "keys = 1");

        grant(policy, "key", 5000);
        cr_expect_eq(race(PROCESSES, check_often, policy), 5101, "%s", algorithms[algorithm]->name);
    }
}
