/* Overrides: a key's own limit, and its usage when that limit changes. */
#include <math.h>
#include <stdio.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/interrupted_apply.h"
#include "support/records.h"

SUITE(override);

#define START DAYS(20000)
#define HOUR  SECONDS(3600)

/* A leaky bucket's queue in policy_text is its default, so it follows the override. */
static void set_limit(ratemap_policy *policy, size_t algorithm, int count, int64_t duration_ns)
{
    must_set(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key", .duration_ns = duration_ns,
                                 .limit = limit_for(algorithm, count, endless_period()).text));
}

static ratemap_policy *open_counting(size_t algorithm, int count)
{
    const struct algorithm *row = algorithms[algorithm];

    if (row->takes & TAKES_QUEUE)
        return open_policy("algorithm = %s\nlimit = %d/%s\nkeys = 64", row->name, count,
                           endless_period());
    return open_algorithm(algorithm, count, endless_period(), "keys = 64");
}

static int used(ratemap_policy *policy, const char *key)
{
    return (int)lround(key_info(policy, key).used);
}

/* A leaky bucket admits one request more than its queue holds. */
static int capacity(size_t algorithm, int count)
{
    return count + !!(algorithms[algorithm]->takes & TAKES_QUEUE);
}

static void clear(ratemap_policy *policy)
{
    cr_assert_eq(must_clear(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key")), 1);
}

Test(override, usage_carries_over_when_an_override_is_set_changed_and_cleared)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_counting(algorithm, 10);
        const char *name = algorithms[algorithm]->name;

        cr_assert_eq(admitted_of(policy, "key", 4), 4);
        set_limit(policy, algorithm, 6, 0);
        cr_expect_eq(key_info(policy, "key").decision.limit, capacity(algorithm, 6), "%s", name);
        cr_expect_eq(admitted_of(policy, "key", 20), capacity(algorithm, 6) - 4, "%s", name);
        set_limit(policy, algorithm, 8, 0);
        cr_expect_eq(admitted_of(policy, "key", 20), 2, "%s", name);
        clear(policy);
        cr_expect_eq(admitted_of(policy, "key", 20), 2, "%s", name);
        cr_expect_eq(admitted_of(policy, "other", 20), capacity(algorithm, 10), "%s", name);
        cr_expect_eq(record_stats(policy->map).records, 0, "%s", name);
        cr_expect_eq(ratemap_verify(policy->map, NULL, NULL, NULL), RATEMAP_OK, "%s", name);
    }
}

Test(override, an_override_may_be_far_larger_than_the_policys_limit)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_counting(algorithm, 3);
        const char *name = algorithms[algorithm]->name;

        cr_assert_eq(admitted_of(policy, "key", 2), 2);
        set_limit(policy, algorithm, 500, 0);
        cr_expect_eq(admitted_of(policy, "key", 600), capacity(algorithm, 500) - 2, "%s", name);
        clear(policy);
        cr_expect_eq(admitted_of(policy, "key", 5), 0, "%s", name);
        cr_assert_eq(ratemap_reset(policy, "key", 3), RATEMAP_OK);
        cr_expect_eq(admitted_of(policy, "key", 5), capacity(algorithm, 3), "%s", name);
    }
}

Test(override, usage_above_a_smaller_limit_is_not_forgotten)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_counting(algorithm, 10);

        cr_assert_eq(admitted_of(policy, "key", 8), 8);
        set_limit(policy, algorithm, 5, 0);
        cr_expect_eq(admitted_of(policy, "key", 1), 0, "%s", algorithms[algorithm]->name);
        clear(policy);
        cr_expect_eq(used(policy, "key"), 8, "%s has used %d", algorithms[algorithm]->name,
                     used(policy, "key"));
    }
}

Test(override, usage_carries_over_when_an_override_expires)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_counting(algorithm, 10);
        int64_t now = ratemap_now(policy->map);

        cr_assert(check_at(policy, "key", 1, now).allowed);
        set_limit(policy, algorithm, 20, HOUR);
        cr_assert(check_at(policy, "key", 5, now).allowed);
        cr_expect_eq(peek_at(policy, "key", 1, now + HOUR / 2).limit, capacity(algorithm, 20));

        ratemap_decision later = peek_at(policy, "key", 0, now + 2 * HOUR);
        cr_expect_eq(later.limit, capacity(algorithm, 10));
        cr_expect_eq(lround(later.limit - later.remaining), 6, "%s has %g left",
                     algorithms[algorithm]->name, later.remaining);
    }
}

Test(override, a_bucket_refills_at_each_rate_for_the_time_that_it_was_in_force)
{
    ratemap_policy *policy = open_policy("limit = 10/h\nburst = 100");

    cr_assert(check_at(policy, "key", 100, START).allowed);
    must_set(policy->map,
             RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key", .limit = "30/h", .duration_ns = HOUR));
    cr_expect_float_eq(remaining_at(policy, START + HOUR / 2), 15, 0.001);
    cr_expect_float_eq(remaining_at(policy, START + 3 * HOUR), 30 + 2 * 10, 0.001);
}

Test(override, a_burst_is_the_given_one_or_the_policys_own_or_the_default)
{
    ratemap_policy *plain = open_policy("limit = 10/h"), *own = open_policy("limit=10/h\nburst=3");

    override(plain, "key", "50/m");
    override(own, "key", "50/m");
    must_set(own->map, RECORD(RATEMAP_RECORD_OVERRIDE, own, "given", .limit = "50/m", .burst = 7));
    cr_expect_eq(key_info(plain, "key").decision.limit, 50);
    cr_expect_eq(key_info(own, "key").decision.limit, 3);
    cr_expect_eq(key_info(own, "given").decision.limit, 7);
    cr_expect_eq(ratemap_record_set(
                     own->map,
                     RECORD(RATEMAP_RECORD_OVERRIDE, own, "key", .limit = "unlimited", .burst = 7),
                     NULL),
                 RATEMAP_ERR_ARGUMENT);
}

Test(override, an_unlimited_key_is_always_admitted_and_keeps_its_earlier_usage)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_counting(algorithm, 10);

        cr_assert_eq(admitted_of(policy, "key", 4), 4);
        must_set(policy->map,
                 RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key", .flags = RATEMAP_RECORD_UNLIMITED));
        cr_expect_eq(admitted_of(policy, "key", 100), 100);
        cr_expect(isinf(key_info(policy, "key").decision.remaining));
        cr_expect_str_eq(listed_records(policy->map, NULL), "override p key unlimited");
        clear(policy);
        cr_expect_eq(used(policy, "key"), 4, "%s", algorithms[algorithm]->name);
    }
}

Test(override, a_permit_can_be_released_after_its_key_has_moved)
{
    ratemap_policy *policy = open_policy("algorithm = concurrency\nlimit = 3\nhold = 1h");
    ratemap_decision before, during;

    cr_assert_eq(ratemap_check(policy, "key", 3, 1, &before), RATEMAP_OK);
    override(policy, "key", "50");
    cr_assert_eq(ratemap_check(policy, "key", 3, 1, &during), RATEMAP_OK);
    cr_expect_eq(ratemap_release(policy, before.permit), RATEMAP_OK);
    cr_expect_eq(used(policy, "key"), 1);
    clear(policy);
    cr_expect_eq(ratemap_release(policy, during.permit), RATEMAP_OK);
    cr_expect_eq(used(policy, "key"), 0);
}

Test(override, refunds_charges_and_requests_with_several_limits_use_the_override)
{
    ratemap *map = open_text("[policy p]\nalgorithm = fixed-window\nlimit = 2/h\n"
                             "[policy q]\nalgorithm = fixed-window\nlimit = 0/h");
    ratemap_policy *policy = ratemap_find(map, "p");
    ratemap_request both[] = {request_for(policy, "key", 5),
                              request_for(ratemap_find(map, "q"), "key", 1)};

    override(policy, "key", "10/h");
    cr_expect_eq(ratemap_check_all(both, 2, NULL, NULL), RATEMAP_DENIED);
    override(both[1].policy, "key", "1/h");
    cr_expect_eq(ratemap_check_all(both, 2, NULL, NULL), RATEMAP_OK);

    int64_t now = ratemap_now(map);
    cr_expect_eq(refund_at(policy, "key", 2, now).remaining, 7);
    cr_expect_eq(charge_at(policy, "key", 9, now).debt, 2);
}

Test(override, an_override_and_its_usage_survive_every_kind_of_apply)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 10, endless_period(), "keys = 64");
        static const char *const changes[] = {"keys = 640", "[ratemap]\nmax_records = 500",
                                              "[policy q]\nlimit = 1/s"};

        set_limit(policy, algorithm, 30, 0);
        double limit = key_info(policy, "key").decision.limit;
        for (size_t i = 0; i < COUNT_OF(changes); i++) {
            cr_assert_eq(admitted_of(policy, "key", 2), 2);
            apply_policy(policy, "%s%s", algorithm_settings(algorithm, 10, endless_period()).text,
                         changes[i]);
            cr_expect_eq(used(policy, "key"), 2 * (int)(i + 1), "%s", algorithms[algorithm]->name);
            cr_expect_eq(key_info(policy, "key").decision.limit, limit);
        }
    }
}

Test(override, an_override_works_while_a_migration_is_unfinished)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 10, endless_period(), "keys = 64");

        set_limit(policy, algorithm, 30, 0);
        cr_assert_eq(admitted_of(policy, "key", 3), 3);
        start_interrupted_migration(policy->map,
                                    policy_text(algorithm, 10, endless_period(), "keys=99").text);
        cr_expect_eq(admitted_of(policy, "key", 2), 2);
        override(policy, "other", limit_for(algorithm, 1, endless_period()).text);
        cr_expect_eq(used(policy, "key"), 5, "%s", algorithms[algorithm]->name);
    }
}

Test(override, an_override_follows_a_change_of_algorithm_or_period)
{
    ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 10/h");

    override(policy, "key", "100/h");
    cr_assert_eq(admitted_of(policy, "key", 40), 40);
    apply_policy(policy, "algorithm = fixed-window\nalign = first-request\nlimit = 10/2h");
    cr_expect_str_eq(listed_records(policy->map, NULL), "override p key 200/2h");
    cr_expect_eq(used(policy, "key"), 40);
}

Test(override, removing_a_policy_removes_its_records)
{
    ratemap_policy *policy = open_policy("limit = 1/h\n[policy q]\nlimit = 1/h");

    override(policy, "key", "5/h");
    override(ratemap_find(policy->map, "q"), "key", "6/h");
    apply_policy(policy, "limit = 1/h");
    apply_policy(policy, "limit = 1/h\n[policy q]\nlimit = 1/h");
    cr_expect_str_eq(listed_records(policy->map, NULL), "override p key 5/h");
}

static void expect_refused_limit(const char *settings, const char *limit, const char *message)
{
    ratemap_policy *policy = open_policy("%s", settings);
    ratemap_error error;

    cr_expect_eq(ratemap_record_set(policy->map,
                                    RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key", .limit = limit),
                                    &error),
                 RATEMAP_ERR_ARGUMENT, "%s", limit);
    cr_expect(strstr(error.message, message), "%s", error.message);
    cr_expect_null(policy->map->region_view->records.current.header);
}

Test(override, an_invalid_limit_is_refused_with_its_cause_and_changes_nothing)
{
    expect_refused_limit("limit = 5/month", "9/d",
                         "must keep the period of policy p; write N/month");
    expect_refused_limit("limit = 5/month", "9/30d", "must keep the period of policy p");
    expect_refused_limit("limit = 5/h", "9/month", "follows the calendar");
    expect_refused_limit("algorithm = sliding-log\nlimit = 5/15m", "9/h", "write N/15m");
    expect_refused_limit("algorithm = sliding-log\nlimit = 5/h", "9.5/h", "integer");
    expect_refused_limit("limit = 5/h", "many", "\"many\"");
    expect_refused_limit("limit = 5/h", NULL, "has no limit; give one like 5/h");
}

Test(override, a_full_table_refuses_a_new_record_but_not_a_change)
{
    ratemap_policy *policy = open_policy("limit = 1/h\n[ratemap]\nmax_records = 2");
    ratemap_error error;

    override(policy, "a", "2/h");
    override(policy, "b", "3/h");
    cr_expect_eq(ratemap_record_set(policy->map,
                                    RECORD(RATEMAP_RECORD_OVERRIDE, policy, "c", .limit = "4/h"),
                                    &error),
                 RATEMAP_ERR_FULL);
    cr_expect(strstr(error.message, "max_records = 2"), "%s", error.message);
    override(policy, "b", "5/h");
    cr_expect_eq(ratemap_apply_text(policy->map,
                                    "[policy p]\nlimit = 1/h\n[ratemap]\nmax_records = 1", NULL),
                 RATEMAP_ERR_FULL);
    cr_expect_str_eq(listed_records(policy->map, NULL), "override p a 2/h\noverride p b 5/h");
}

Test(override, an_expired_record_makes_room_for_a_new_one)
{
    ratemap_policy *policy = open_policy("limit = 1/d\n[ratemap]\nmax_records = 1");

    check_at(policy, "other", 1, START);
    must_set(policy->map,
             RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key", .limit = "1/d", .duration_ns = 1));
    check_at(policy, "other", 1, START + HOUR);
    override(policy, "next", "3/h");
    cr_expect_str_eq(listed_records(policy->map, NULL), "override p next 3/h");
}

Test(override, a_key_of_any_length_can_have_one)
{
    ratemap_policy *policy = open_policy("limit = 1/h");
    char key[RATEMAP_KEY_MAX + 1] = "";

    memset(key, 'k', RATEMAP_KEY_MAX);
    override(policy, key, "4/h");
    cr_expect_eq(admitted_of(policy, key, 9), 4);
    cr_expect(strstr(listed_records(policy->map, NULL), "override p digest:"));
}

Test(override, every_record_of_a_table_that_is_filled_to_its_limit_is_found)
{
    enum { COUNT = 3000 };
    ratemap_policy *policy = open_policy("limit = 1/h\n[ratemap]\nmax_records = %d", COUNT);
    char key[16], limit[16];
    int wrong = 0;

    for (int i = 0; i < 2 * COUNT; i++) {
        snprintf(key, sizeof key, "%d", i % COUNT);
        snprintf(limit, sizeof limit, "%d/h", i + 2);
        override(policy, key, limit);
    }
    for (int i = 0; i < 2 * COUNT; i++) {
        snprintf(key, sizeof key, "%d", i);
        wrong += peek_at(policy, key, 1, START).limit != (i < COUNT ? COUNT + i + 2 : 1);
    }
    cr_expect_eq(wrong, 0);
    cr_expect_eq(record_stats(policy->map).records, COUNT);
}
