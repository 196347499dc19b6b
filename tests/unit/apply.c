/* ratemap_apply: policy handles, change reports and errors. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/decide.h"
#include "handle/map.h"
#include "handle/rcu.h"
#include "support/named_region.h"

SUITE(apply);

#define OTHER "[policy q]\nlimit = 1/d\nkeys = 1\n"

static char reported[2048];

static void record_change(const ratemap_change *change, void *context)
{
    size_t used = strlen(context);
    snprintf((char *)context + used, sizeof reported - used, "%s %s: %s|%s\n", change->action,
             change->policy ? change->policy : "-", change->summary, change->usage);
}

static int apply_and_record(ratemap *map, const char *text, uint64_t flags)
{
    ratemap_apply_options options = {
        .size = sizeof options,
        .policy_text = text,
        .flags = flags,
        .report = record_change,
        .context = reported,
    };

    reported[0] = '\0';
    return ratemap_apply_with(map, &options, NULL);
}

static int check(ratemap_policy *policy)
{
    return ratemap_check(policy, "key", 3, 1, NULL);
}

Test(apply, a_handle_works_again_after_its_policy_is_removed_and_added_back)
{
    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY).text);
    ratemap_policy *policy = ratemap_find(map, "p");
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_stats stats = {.size = sizeof stats};
    ratemap_decision decision;

    cr_assert_eq(ratemap_apply_text(NULL, region_text(path, OTHER).text, NULL), RATEMAP_OK);
    cr_expect_eq(ratemap_check(policy, "key", 3, 1, &decision), RATEMAP_ERR_REMOVED);
    cr_expect(decision.status == RATEMAP_ERR_REMOVED && decision.policy == policy);
    cr_expect_eq(ratemap_policy_describe(policy, &info), RATEMAP_ERR_REMOVED);
    cr_expect_eq(ratemap_policy_stats(policy, &stats), RATEMAP_ERR_REMOVED);
    cr_expect_str_eq(ratemap_policy_name(policy), "p");
    cr_expect(!ratemap_find(map, "p") && !ratemap_policy_at(map, 1));
    cr_expect_eq(check(ratemap_find(map, "q")), RATEMAP_OK);

    cr_assert_eq(ratemap_apply_text(NULL, region_text(path, POLICY OTHER).text, NULL), RATEMAP_OK);
    cr_expect_eq(check(policy), RATEMAP_OK);
    cr_expect_eq(stats_of(policy).allowed, 1);
    cr_expect_eq(ratemap_find(map, "p"), policy);
    cr_expect_eq(check(ratemap_find(map, "q")), RATEMAP_DENIED);
}

Test(apply, each_change_is_reported_and_a_dry_run_changes_nothing)
{
    const char *text = "[http]\nheaders = ietf\n"
                       "[policy p]\nalgorithm = fixed-window\nlimit = 5/m\nkeys = 10\n"
                       "[policy r]\nlimit = 1/s\nwhen_full = deny\ndry_run = yes\n"
                       "[policy same]\nlimit = 1/s\n"
                       "[policy new]\nalgorithm = concurrency\nlimit = 4\nhold = 1s\n";
    ratemap *map = open_text(POLICY OTHER "[policy r]\nlimit = 1/s\n[policy same]\nlimit = 1/s");

    for (int is_dry = 1; is_dry >= 0; is_dry--) {
        cr_expect_eq(apply_and_record(map, text, is_dry ? RATEMAP_APPLY_DRY_RUN : 0), RATEMAP_OK);
        cr_expect_str_eq(
            reported,
            "changed p: algorithm token-bucket -> fixed-window; 3 per day, up to 3 at once -> "
            "5 per minute, in windows that follow the clock; keys 100 -> 10|each key's usage is "
            "preserved as if charged now; if more than 10 keys are live, the least used may be "
            "evicted\n"
            "changed r: when_full evict -> deny; dry_run false -> true|\n"
            "added new: 4 at once, each held for at most 1 second|\n"
            "removed q: 1 per day, up to 1 at once|\n"
            "changed -: headers all -> ietf|\n");
        cr_expect_eq(ratemap_differs(map), !is_dry);
    }
    cr_expect_eq(apply_and_record(map, text, 0), RATEMAP_OK);
    cr_expect_str_empty(reported);
}

Test(apply, without_a_map_a_missing_region_is_created)
{
    struct text text = region_text(scratch_path("region"), POLICY);

    for (int is_dry = 1; is_dry >= 0; is_dry--) {
        cr_expect_eq(apply_and_record(NULL, text.text, is_dry ? RATEMAP_APPLY_DRY_RUN : 0),
                     RATEMAP_OK);
        cr_expect_str_eq(reported, "added p: 3 per day, up to 3 at once|\n");
        cr_expect_eq(files_in_scratch(), !is_dry);
    }
    cr_expect_eq(ratemap_apply_text(NULL, POLICY, NULL), RATEMAP_ERR_NO_REGION);
}

Test(apply, a_bad_file_or_too_little_memory_changes_nothing)
{
    static const struct {
        const char *text;
        int code;
        const char *message;
    } cases[] = {
        {"[policy p]\nlimit = 9/d\n[policy q]\nlimit = 1", RATEMAP_ERR_CONFIG, ":4: limit"},
        {"", RATEMAP_ERR_CONFIG, "there is no policy"},
        {"[ratemap]\nregion = other\n" OTHER, RATEMAP_ERR_MISMATCH, "ratemap.other"},
        {"[policy p]\nlimit = 9/d\n[policy q]\nalgorithm = sliding-log\nlimit = 16000/s\nkeys = "
         "1000M",
         RATEMAP_ERR_MEMORY, "lower `keys`"},
    };
    scratch_under("/dev/shm");
    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY).text);
    uint64_t bytes = allocated_bytes(path);
    ratemap_error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_eq(apply_and_record(map, cases[i].text, RATEMAP_APPLY_DRY_RUN), cases[i].code);
        cr_expect_eq(ratemap_apply_text(map, cases[i].text, &error), cases[i].code);
        cr_expect(strstr(error.message, cases[i].message), "%s", error.message);
        cr_expect(!ratemap_differs(map) && allocated_bytes(path) == bytes);
        cr_expect_eq(check(ratemap_find(map, "p")), RATEMAP_DENIED);
    }
    cr_expect_eq(ratemap_apply(map, NULL, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(apply_and_record(map, POLICY, 2), RATEMAP_ERR_ARGUMENT);
    cr_assert_eq(destroy(path), RATEMAP_OK);
    cr_expect_eq(ratemap_apply_text(map, OTHER, NULL), RATEMAP_ERR_DESTROYED);
}

static bool refuse_removal(const char *policy, uint64_t live_keys, void *context)
{
    snprintf(context, sizeof reported, "%s %d", policy, (int)live_keys);
    return false;
}

Test(apply, only_a_policy_with_live_keys_needs_its_removal_confirmed)
{
    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY OTHER).text);
    ratemap_apply_options options = {.size = sizeof options,
                                     .policy_text = OTHER,
                                     .context = reported,
                                     .confirm_removal = refuse_removal};

    cr_expect_eq(ratemap_apply_with(map, &options, NULL), RATEMAP_DENIED);
    cr_expect_str_eq(reported, "p 1");
    cr_expect_eq(check(ratemap_find(map, "p")), RATEMAP_DENIED);

    options.policy_text = POLICY;
    cr_expect_eq(ratemap_apply_with(map, &options, NULL), RATEMAP_OK);
    cr_expect_null(ratemap_find(map, "q"));

    options.policy_text = OTHER;
    options.size = offsetof(ratemap_apply_options, warn); /* a caller from release 1.0 */
    cr_expect_eq(ratemap_apply_with(map, &options, NULL), RATEMAP_OK);
}

Test(apply, a_stopped_apply_blocks_only_other_applies)
{
    const char *path = exhausted_region();
    int lock = open(path, O_RDWR);
    ratemap_error error;

    cr_assert_eq(flock(lock, LOCK_EX), 0);
    cr_expect_eq(open_and_check(region_text(path, POLICY).text), RATEMAP_DENIED);
    cr_expect_eq(apply_and_record(NULL, region_text(path, OTHER).text, RATEMAP_APPLY_DRY_RUN),
                 RATEMAP_OK);
    cr_expect_eq(ratemap_apply_text(NULL, region_text(path, OTHER).text, &error), RATEMAP_ERR_BUSY);
    cr_expect(strstr(error.message, "locked by another process"), "%s", error.message);
    close(lock);
}

Test(apply, an_opener_keeps_the_http_settings_unless_it_has_its_own)
{
    const char *path = scratch_path("region");
    ratemap *map = open_text("%s", region_text(path, "[http]\nipv6_prefix = 48\n" POLICY).text);

    open_text("%s", region_text(path, OTHER).text);
    cr_expect_eq(map_http(map).ipv6_prefix, 48);
    open_text("%s", region_text(path, "[http]\nipv6_prefix = 56\n" OTHER).text);
    cr_expect_eq(map_http(map).ipv6_prefix, 56);
    cr_assert_eq(ratemap_apply_text(map, POLICY, NULL), RATEMAP_OK);
    cr_expect_eq(map_http(map).ipv6_prefix, 64);
}

Test(apply, the_maximum_number_of_policies_can_change_at_once_and_an_opener_cannot_add_more)
{
    static char text[POLICIES_MAX * 48];
    const char *path = scratch_path("region");
    ratemap *map = NULL;

    for (int limit = 1; limit <= 2; limit++) {
        int used = snprintf(text, sizeof text, "%s", region_text(path, "").text);
        for (int i = 0; i < POLICIES_MAX; i++)
            used += sprintf(text + used, "[policy n%d]\nlimit = %d/d\nkeys = 1\n", i, limit);
        map = map ? map : ratemap_open_text(text, NULL);
        cr_assert_eq(ratemap_apply_text(map, text, NULL), RATEMAP_OK);
        cr_expect_eq(check(ratemap_find(map, "n1023")), RATEMAP_OK);
        cr_expect_eq(check(ratemap_find(map, "n1023")), RATEMAP_DENIED);
    }
    expect_refused(path, POLICY, RATEMAP_ERR_CONFIG, "more than 1024 policies");
    ratemap_close(map);
}

Test(apply, a_caller_inside_its_own_read_side_section_does_not_wait_for_itself)
{
    const char *path = exhausted_region();
    ratemap_policy *policy = ratemap_find(open_text("%s", region_text(path, POLICY).text), "p");

    cr_assert_eq(ratemap_apply_text(NULL, region_text(path, "[policy p]\nlimit = 4/d").text, NULL),
                 0);
    urcu_bp_read_lock();
    int status = check(policy);
    urcu_bp_read_unlock();
    cr_expect_eq(status, RATEMAP_OK);
}

/* Simulates a check that read the generation just before an apply, and resumes after it. */
Test(apply, a_check_paused_during_an_apply_decides_nothing_in_the_old_table)
{
    scratch_under("/dev/shm");
    FOR_ALGORITHMS (algorithm) {
        const char *path = scratch_numbered(algorithm);
        struct text before =
            region_text(path, policy_text(algorithm, 1, endless_period(), "keys = 1").text);
        struct text after =
            region_text(path, policy_text(algorithm, 1, endless_period(), "keys = 2").text);
        ratemap_policy *policy = ratemap_find(open_text("%s", before.text), "p");
        uint64_t key = fingerprint(policy, "key");
        const struct view *stale = policy->view;

        cr_expect_eq(check(policy), RATEMAP_OK);
        cr_assert_eq(ratemap_apply_text(NULL, after.text, NULL), RATEMAP_OK);
        uint64_t bytes = allocated_bytes(path);
        for (uint64_t cost = 0; cost <= stale->cost_of_one; cost += stale->cost_of_one)
            cr_expect_eq(stale->deciders
                             .decide(stale,
                                     &(struct operation){ACTION_CHECK, BY_UNFENCED_CLOCK, key,
                                                         .receipt.cost = cost},
                                     NULL)
                             .flags,
                         RESULT_UNFINISHED);
        cr_expect_gt(allocated_bytes(path), bytes);
        cr_expect_eq(check(policy), RATEMAP_DENIED);
        cr_expect_eq(allocated_bytes(path), bytes);
    }
}
