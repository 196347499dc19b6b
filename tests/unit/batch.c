/* ratemap_check_batch: many independent checks in one call. */
#include <math.h>

#include "support/criterion_helpers.h"

SUITE(batch);

#define REQUESTS_MAX 100

static bool decisions_equal(const ratemap_decision *a, const ratemap_decision *b)
{
    return a->status == b->status && a->reason == b->reason && a->limit == b->limit &&
           a->remaining == b->remaining && a->retry_after_ns == b->retry_after_ns &&
           a->reset_after_ns == b->reset_after_ns && a->delay_ns == b->delay_ns &&
           a->more_after_ns == b->more_after_ns;
}

Test(batch, a_batch_of_any_length_decides_like_the_same_checks_one_by_one)
{
    static const char *const keys[] = {"a", "b", "c", "a key that is longer than sixteen bytes"};
    ratemap_policy *batched[KEY_ALGORITHMS], *single[KEY_ALGORITHMS];
    uint64_t seed = 1, denials = 0;
    int64_t now_ns = 0;

    FOR_ALGORITHMS (i) {
        batched[i] = open_algorithm(i, 3, "s", "keys = 2000");
        single[i] = open_algorithm(i, 3, "s", "keys = 2000");
    }
    for (size_t count = 0; count <= REQUESTS_MAX; count++) {
        ratemap_request requests[REQUESTS_MAX];
        ratemap_decision expected[REQUESTS_MAX], decisions[REQUESTS_MAX];
        int worst = RATEMAP_OK;

        for (size_t i = 0; i < count; i++) {
            size_t algorithm = random_below(&seed, KEY_ALGORITHMS);
            const char *key = keys[random_below(&seed, COUNT_OF(keys))];
            requests[i] = request_for(batched[algorithm], key, (double)random_below(&seed, 3));
            requests[i].flags = RATEMAP_AT;
            requests[i].now_ns = now_ns += (int64_t)random_below(&seed, 20 * NS_PER_MS);
            expected[i] = check_at(single[algorithm], key, requests[i].cost, now_ns);
            worst |= expected[i].status;
            denials += !expected[i].allowed;
        }
        cr_assert_eq(ratemap_check_batch(requests, count, decisions), worst);
        for (size_t i = 0; i < count; i++)
            cr_assert(decisions_equal(&decisions[i], &expected[i]) &&
                          decisions[i].policy == requests[i].policy,
                      "%zu of %zu", i, count);
    }
    cr_expect_gt(denials, 100);
}

Test(batch, requests_for_one_key_are_charged_in_order_and_counted)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 40, endless_period(), "keys = 2000");
        ratemap_request requests[30];
        ratemap_decision decisions[COUNT_OF(requests)];

        for (size_t i = 0; i < COUNT_OF(requests); i++)
            requests[i] = request_for(policy, "key", 1);
        cr_expect_eq(ratemap_check_batch(requests, COUNT_OF(requests), NULL), RATEMAP_OK);
        cr_expect_eq(ratemap_check_batch(requests, COUNT_OF(requests), decisions), RATEMAP_DENIED);
        for (size_t i = 0; i < COUNT_OF(requests); i++) {
            cr_expect_eq(decisions[i].allowed, i < 10);
            cr_expect_eq(floor(decisions[i].remaining), i < 10 ? 9.0 - (double)i : 0);
        }
        cr_expect_eq(stats_of(policy).allowed, 40);
        cr_expect_eq(stats_of(policy).denied, 20);
    }
}

Test(batch, a_bad_request_gets_its_own_error_and_the_others_are_decided)
{
    ratemap *map = open_text("[policy p]\nlimit = 2/d\n[policy gone]\nlimit = 2/d");
    ratemap_policy *policy = ratemap_find(map, "p");
    ratemap_request good = request_for(policy, "key", 1);
    const ratemap_request requests[] = {
        good,
        request_for(policy, "", 1),
        request_for(policy, "key", NAN),
        request_for(NULL, "key", 1),
        request_for(ratemap_find(map, "gone"), "key", 1),
        {policy, "key", 3, 1, .flags = RATEMAP_AT, .now_ns = -1},
        {policy, "key", 3, 1, .flags = 1 << 20},
        {policy, "key", 3, 1, .reserved = {0, 1}},
        good,
        good,
    };
    const int statuses[] = {
        RATEMAP_OK,          RATEMAP_ERR_KEY,  RATEMAP_ERR_COST,     RATEMAP_ERR_ARGUMENT,
        RATEMAP_ERR_REMOVED, RATEMAP_ERR_TIME, RATEMAP_ERR_ARGUMENT, RATEMAP_ERR_ARGUMENT,
        RATEMAP_OK,          RATEMAP_DENIED,
    };
    ratemap_decision decisions[COUNT_OF(requests)];

    apply_policy(policy, "limit = 2/d");
    cr_expect_eq(ratemap_check_batch(requests, COUNT_OF(requests), decisions), RATEMAP_ERR_KEY);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        cr_expect_eq(decisions[i].status, statuses[i], "%zu", i);
        cr_expect_eq(decisions[i].allowed, statuses[i] == RATEMAP_OK);
        cr_expect_eq(decisions[i].policy, requests[i].policy);
    }
    cr_expect_eq(ratemap_check_batch(requests + 2, 1, NULL), RATEMAP_ERR_COST);
}

Test(batch, a_null_array_is_an_error_unless_the_count_is_zero)
{
    ratemap_decision decisions[2] = {{.allowed = true}, {.allowed = true}};

    cr_expect_eq(ratemap_check_batch(NULL, 0, NULL), RATEMAP_OK);
    cr_expect_eq(ratemap_check_batch(NULL, 2, decisions), RATEMAP_ERR_ARGUMENT);
    cr_expect(decisions[1].status == RATEMAP_ERR_ARGUMENT && !decisions[1].allowed);
}
