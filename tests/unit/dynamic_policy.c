/* Policies that a program defines on first use. */
#include <stdio.h>

#include "support/named_region.h"
#include "support/records.h"
#include "support/worker_fixture.h"

TestSuite(dynamic_policy, .fini = finish, .timeout = 120);

static ratemap_policy_info info_of(const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};

    cr_assert_eq(ratemap_policy_describe(policy, &info), RATEMAP_OK);
    return info;
}

Test(dynamic_policy, every_spelling_of_a_definition_gives_the_policy_with_its_normal_name)
{
    static const char *const rows[][3] = {
        {"10 per minute", "10/m", "token-bucket"},
        {"token-bucket: 10/60s", "10/m", "token-bucket"},
        {"0.5 requests per 2 seconds", "0.5/2s", "token-bucket"},
        {"sliding-log:3/3600s", "sliding-log:3/h", "sliding-log"},
        {"Fixed-Window:3/7d", "fixed-window:3/7d", "fixed-window"},
        {"3/week", "3/week", "fixed-window"},
        {"token-bucket:3/week", "3/7d", "token-bucket"},
        {"fixed-window:3 per month", "3/month", "fixed-window"},
        {"10/s : Burst = 50", "10/s:burst=50", "token-bucket"},
        {"10/s:burst=10", "10/s", "token-bucket"},
        {"leaky-bucket:2/s:queue=0:burst=3", "leaky-bucket:2/s:burst=3:queue=0", "leaky-bucket"},
        {"fixed-window:3/60s:align=first-request", "fixed-window:3/m:align=first-request",
         "fixed-window"},
        {"concurrency:4:hold=60s", "concurrency:4", "concurrency"},
        {"concurrency:4:hold=24h", "concurrency:4:hold=1d", "concurrency"},
        {"counter:a/b.c", "counter:a/b.c", "counter"},
    };
    ratemap *map = open_url("ratemap://private?keys=64");

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ratemap_policy *policy = define(map, rows[i][0]);

        cr_expect_str_eq(ratemap_policy_name(policy), rows[i][1]);
        cr_expect_str_eq(info_of(policy).algorithm, rows[i][2]);
        cr_expect_eq(define(map, rows[i][1]), policy);
        cr_expect_eq(ratemap_find(map, rows[i][1]), policy);
    }
    cr_expect_eq(admitted_of(define(map, "10/minute"), "k", 15), 10);
}

Test(dynamic_policy, an_invalid_definition_is_explained_and_adds_nothing)
{
    static const char *const rows[][2] = {
        {"10/fortnight", "unknown unit"},
        {"10/minute; 100/hour", "more than one limit"},
        {"10/m\nkeys = 1", "unknown unit"},
        {"sliding-log:20000/d", "at most 16000"},
        {"moving:1/s", "sliding-log"},
        {"1/s:keys=5", "unknown or repeated"},
        {"1/s:burst=2:burst=3", "unknown or repeated"},
        {"1/s:queue=2", "does not use queue"},
        {"leaky-bucket:1234567.123456/365d:burst=1234567.123:queue=7654321.123", "more than 63"},
        {"fair-share:4/s", "cannot be dynamic"},
        {"counter:a b", "is not a counter table's name"},
        {"", "must start with a number"},
    };
    ratemap *map = open_url("ratemap://private");
    ratemap_error error;

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cr_expect_null(ratemap_define(map, rows[i][0], &error));
        cr_expect_eq(error.code, RATEMAP_ERR_ARGUMENT);
        cr_expect(strstr(error.message, rows[i][1]), "%s", error.message);
    }
    cr_expect_null(ratemap_policy_at(map, 0));
    cr_expect_null(ratemap_define(NULL, "1/s", NULL));
    cr_expect_null(ratemap_open_text("[policy p]\nalgorithm = counter\nlimit = 1/s", NULL));
}

Test(dynamic_policy, a_long_log_gets_fewer_keys_and_an_apply_resizes_without_losing_usage)
{
    ratemap *map = open_text(POLICY);
    ratemap_policy *bucket = define(map, "5/h"), *log = define(map, "sliding-log:1000/d");

    cr_expect_eq(info_of(bucket).keys, 100000);
    cr_expect_eq(info_of(log).keys, 1996);
    cr_expect_eq(admitted_of(bucket, "k", 3), 3);

    cr_assert_eq(ratemap_apply_text(map, "[ratemap]\ndynamic_keys = 50\n" POLICY, NULL), 0);
    cr_assert_eq(ratemap_apply_text(map, "[policy q]\nlimit = 1/s", NULL), 0);
    cr_expect_null(ratemap_find(map, "p"));
    cr_expect_eq(info_of(bucket).keys + info_of(log).keys + info_of(define(map, "1/s")).keys, 150);
    cr_expect_eq(admitted_of(bucket, "k", 5), 2);
}

Test(dynamic_policy, release_1_0_is_kept_out_only_once_there_is_one)
{
    ratemap *map = open_text(POLICY);

    cr_expect_eq(map->region_view->revision.catalog->needs_extensions, 0);
    define(map, "1/s");
    cr_expect_eq(map->region_view->revision.catalog->needs_extensions, 1);
}

Test(dynamic_policy, more_spellings_than_the_map_remembers_still_find_their_policy)
{
    ratemap *map = open_url("ratemap://private?keys=8");
    ratemap_policy *policies[] = {define(map, "1/s"), define(map, "2/s")};

    for (int i = 0; i < 4 * DEFINITION_SLOTS; i++) {
        char text[256];

        snprintf(text, sizeof text, "%*d/%*s", i / 32 % 16 + 1, 1 + i % 2, i % 32 + 1, "s");
        cr_assert_eq(define(map, text), policies[i % 2]);
    }
}

Test(dynamic_policy, only_unused_policies_make_room_and_one_comes_back_when_it_is_used)
{
    ratemap *map = open_url("ratemap://private?keys=64&max_dynamic_policies=3");
    ratemap_policy *used = define(map, "1/h"), *overridden = define(map, "2/h");
    ratemap_policy *unused = define(map, "3/h");
    ratemap_error error;

    cr_expect_eq(admitted_of(used, "k", 1), 1);
    override(overridden, "k", "9/h");

    ratemap_policy *fourth = define(map, "4/h");
    cr_expect_null(ratemap_find(map, "3/h"));
    cr_expect_eq(admitted_of(unused, "k", 9), 3);
    cr_expect_eq(admitted_of(used, "k", 1) + admitted_of(overridden, "k", 20), 9);

    cr_expect_eq(ratemap_check(fourth, "k", 1, 1, NULL), RATEMAP_ERR_FULL);
    cr_expect_null(ratemap_define(map, "5/h", &error));
    cr_expect(strstr(error.message, "3 dynamic policies, all in use"), "%s", error.message);
}

static int64_t define_and_check(void *url, int index)
{
    ratemap *map = ratemap_open(url, NULL);
    int64_t admitted = 0;

    for (int i = 0; map && i < 40; i++) {
        char definition[32];

        snprintf(definition, sizeof definition, "sliding-log:%d/h", 1 + (i + index) % 10);
        admitted += ratemap_check(ratemap_define(map, definition, NULL), "k", 1, 1, NULL) == 0;
    }
    ratemap_close(map);
    return admitted;
}

Test(dynamic_policy, racing_processes_get_one_region_and_one_policy_for_each_definition)
{
    char url[256];

    snprintf(url, sizeof url, "ratemap://%s?keys=8", scratch_path("region"));
    cr_expect_eq(race(PROCESSES, define_and_check, url), 55);
}

Test(dynamic_policy, a_snapshot_brings_back_the_policies_with_their_counts)
{
    ratemap_counter counter = {sizeof counter, RATEMAP_COUNTER_ADD, .amount = 4,
                               .ttl_ns = RATEMAP_NEVER};
    char url[512];

    snprintf(url, sizeof url, "ratemap://%s?keys=8&snapshot=%s", scratch_path("region"),
             scratch_path("saved"));
    for (int start = 1; start <= 2; start++) {
        ratemap *map = open_url(url);

        cr_expect_eq(ratemap_find(map, "3/year") != NULL, start == 2);
        cr_expect_eq(admitted_of(define(map, "3/year"), "k", 2), 3 - start);
        cr_expect_eq(ratemap_count(define(map, "counter:c"), "k", 1, &counter), RATEMAP_OK);
        cr_expect_eq(counter.value, start == 1 ? 4 : 8);
        cr_assert_eq(ratemap_save(map, NULL, NULL), RATEMAP_OK);
        cr_assert_eq(ratemap_destroy(url, NULL), RATEMAP_OK);
    }
}

Test(dynamic_policy, clearing_resets_the_keys_of_one_dynamic_policy)
{
    ratemap *map = open_text("[ratemap]\ndynamic_keys = 64\n" POLICY);
    ratemap_policy *cleared = define(map, "sliding-log:1/h"), *kept = define(map, "1/h");

    cr_expect_eq(admitted_of(cleared, "a", 2) + admitted_of(cleared, "b", 2), 2);
    cr_expect_eq(admitted_of(kept, "a", 2), 1);
    cr_expect_eq(ratemap_policy_reset(cleared), 2);
    cr_expect_eq(admitted_of(cleared, "a", 2) + admitted_of(kept, "a", 2), 1);
    cr_expect_eq(ratemap_policy_reset(ratemap_find(map, "p")), RATEMAP_ERR_ARGUMENT);
}

Test(dynamic_policy, a_fixed_rule_defines_its_policy_but_an_evaluated_name_does_not)
{
    ratemap_worker_rule fixed = RULE("1 per hour"), evaluated = EVALUATED("9/s", "k", "1");

    write_policies(POLICIES);
    create(0);
    cr_expect_eq(by_rule(&fixed)->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_eq(by_rule(&fixed)->outcome, RATEMAP_OUTCOME_REJECTED);
    cr_expect_eq(by_rule(&evaluated)->status, RATEMAP_ERR_REMOVED);
}

Test(dynamic_policy, a_worker_makes_the_region_of_a_url_on_first_use_and_after_it_is_destroyed)
{
    ratemap_policy *policy;
    ratemap_error error;
    char url[256];

    snprintf(url, sizeof url, "ratemap://%s?keys=8", scratch_path("region"));
    worker = ratemap_worker_create(
        &(ratemap_worker_options){sizeof(ratemap_worker_options), .policy_file = url});
    cr_expect_eq(files_in_scratch(), 0);
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(ratemap_worker_find(worker, NULL, TEXT("2/h"), &policy, NULL), RATEMAP_OK);
        cr_expect_eq(admitted_of(policy, "k", 5), 2);
        cr_assert_eq(ratemap_destroy(url, NULL), RATEMAP_OK);
    }
    cr_expect_eq(ratemap_worker_find(worker, NULL, TEXT("2/x"), &policy, &error),
                 RATEMAP_ERR_REMOVED);
    cr_expect(strstr(error.message, "cannot define \"2/x\": limit"), "%s", error.message);
}
