/* Saving a region, and creating one from a snapshot. */
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/http_request.h"
#include "support/named_region.h"
#include "support/records.h"

SUITE(snapshot);

static struct text with_snapshot(const char *rest)
{
    struct text settings;

    snprintf(settings.text, sizeof settings.text, "snapshot = %s\n%s", scratch_path("saved"), rest);
    return settings;
}

static ratemap *open_saving(const char *rest)
{
    return open_text("%s", region_text(scratch_path("region"), with_snapshot(rest).text).text);
}

static void save(ratemap *map)
{
    ratemap_error error;

    cr_assert_eq(ratemap_save(map, NULL, &error), RATEMAP_OK, "%s", error.message);
}

static ratemap *restart(ratemap *map, const char *rest)
{
    save(map);
    cr_assert_eq(destroy(scratch_path("region")), RATEMAP_OK);
    return open_saving(rest);
}

static void remove_all(void)
{
    cr_assert_eq(destroy(scratch_path("region")), RATEMAP_OK);
    cr_assert_eq(unlink(scratch_path("saved")), 0);
}

static off_t saved_bytes(void)
{
    struct stat status;

    cr_assert_eq(stat(scratch_path("saved"), &status), 0);
    return status.st_size;
}

Test(snapshot, usage_and_every_kind_of_record_survive_a_restart)
{
    FOR_ALGORITHMS (algorithm) {
        struct settings text = policy_text(algorithm, 10, endless_period(), "keys = 64\nban = 1h");
        ratemap *map = open_saving(text.text);
        ratemap_policy *policy = ratemap_find(map, "p");
        char records[1024];

        override(policy, "larger", limit_for(algorithm, 40, endless_period()).text);
        override(policy, "unused", limit_for(algorithm, 40, endless_period()).text);
        grant(policy, "credited", 5);
        ban(map, NULL, "192.0.2.0/24");
        must_set(map, RECORD(RATEMAP_RECORD_ALLOW, NULL, "10.0.0.0/8", .reason = "office"));
        admitted_of(policy, "plain", 3);
        admitted_of(policy, "larger", 25);
        admitted_of(policy, "credited", 12);
        admitted_of(policy, "banned", 12);
        snprintf(records, sizeof records, "%s", listed_records(map, NULL));

        double larger_used = key_info(policy, "larger").used;
        map = restart(map, text.text);
        policy = ratemap_find(map, "p");
        cr_expect_str_eq(listed_records(map, NULL), records);
        cr_expect_str_eq(listed_denials(map, QUERY(.key = text_of("banned"))), "p banned banned 2");
        cr_expect_float_eq(key_info(policy, "larger").used, larger_used, 0.01);
        cr_expect_eq(admitted_of(policy, "plain", 20), 7, "%s", algorithms[algorithm]->name);
        cr_expect_eq(admitted_of(policy, "credited", 20), 3, "%s", algorithms[algorithm]->name);
        cr_expect_eq(check_request(map, REQUEST(.peer = "192.0.2.7"), NULL), RATEMAP_DENIED);
        cr_expect_eq(ratemap_verify(map, NULL, NULL, NULL), RATEMAP_OK);
        remove_all();
    }
}

Test(snapshot, downtime_counts_as_elapsed_time)
{
    const char *text = "[policy p]\nalgorithm = sliding-log\nlimit = 1/20ms\nkeys = 64";
    ratemap *map = open_saving(text);

    admitted_of(ratemap_find(map, "p"), "key", 1);
    must_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, "192.0.2.7", .duration_ns = SECONDS(1) / 50));
    save(map);
    cr_assert_eq(destroy(scratch_path("region")), RATEMAP_OK);
    usleep(40000);
    map = open_saving(text);
    cr_expect_eq(admitted_of(ratemap_find(map, "p"), "key", 1), 1);
    cr_expect_str_empty(listed_records(map, NULL));
}

Test(snapshot, policies_may_have_changed_since_the_save)
{
    ratemap *map = open_saving("[policy gone]\nlimit = 1/d\n[policy p]\nlimit = 10/month");

    admitted_of(ratemap_find(map, "p"), "key", 4);
    override(ratemap_find(map, "gone"), "key", "5/d");
    map = restart(map, "[policy p]\nlimit = 20/month\nkeys = 70\n[policy new]\nlimit = 1/d");
    cr_expect_eq(admitted_of(ratemap_find(map, "p"), "key", 30), 16);
    cr_expect_str_empty(listed_records(map, NULL));
    cr_expect(strstr(ratemap_change_at(map, 0), "dropped policy gone"));
}

Test(snapshot, a_region_that_exists_does_not_load_the_snapshot)
{
    ratemap *map = open_saving(POLICY);

    save(map);
    admitted_of(ratemap_find(map, "p"), "key", 2);
    cr_expect_eq(admitted_of(ratemap_find(open_saving(POLICY), "p"), "key", 3), 1);
}

Test(snapshot, racing_creators_all_get_the_saved_usage)
{
    ratemap *map = open_saving(POLICY);

    admitted_of(ratemap_find(map, "p"), "key", 1);
    save(map);
    cr_assert_eq(destroy(scratch_path("region")), RATEMAP_OK);

    struct text text = region_text(scratch_path("region"), with_snapshot(POLICY).text);
    cr_expect_eq(race(PROCESSES, open_and_check_racer, text.text), 2);
}

static void expect_damaged(ratemap *other)
{
    off_t bytes = saved_bytes();
    ratemap_error error;

    expect_refused(scratch_path("second"), with_snapshot(POLICY).text, RATEMAP_ERR_DAMAGED,
                   scratch_path("saved"));
    cr_expect_neq(access(scratch_path("second"), F_OK), 0);
    cr_expect_eq(ratemap_save(other, NULL, &error), RATEMAP_ERR_DAMAGED);
    cr_expect(strstr(error.message, scratch_path("saved")), "%s", error.message);
    cr_expect_eq(saved_bytes(), bytes);
}

Test(snapshot, a_damaged_snapshot_is_an_error_that_names_it_and_is_never_replaced)
{
    ratemap *map = open_saving(POLICY);

    for (int part = 0; part < 8; part++) {
        save(map);
        if (part % 2)
            cr_assert_eq(truncate(scratch_path("saved"), saved_bytes() * part / 8), 0);
        else
            overwrite(scratch_path("saved"), (size_t)(saved_bytes() * part / 8), "damage", 6);
        expect_damaged(map);
        cr_assert_eq(unlink(scratch_path("saved")), 0);
    }
    write_text("saved", "somebody's notes");
    expect_damaged(map);
}

Test(snapshot, records_that_no_longer_fit_are_an_error_and_are_not_dropped)
{
    ratemap *map = open_saving(POLICY);

    ban(map, NULL, "192.0.2.1");
    ban(map, NULL, "192.0.2.2");
    ban(map, NULL, "192.0.2.3");
    ban(map, NULL, "192.0.2.4");
    save(map);
    expect_refused(scratch_path("second"), with_snapshot("max_records = 2\n" POLICY).text,
                   RATEMAP_ERR_FULL, "max_records = 2");
}

Test(snapshot, saving_needs_a_path_that_can_be_written)
{
    ratemap *map = open_text(POLICY);
    ratemap_error error;

    cr_expect_eq(ratemap_save(map, NULL, &error), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_save(map, scratch_path("no/such"), &error), RATEMAP_ERR_SYSTEM);
    cr_expect(strstr(error.message, "no/such"), "%s", error.message);
    cr_expect_eq(files_in_scratch(), 0);
}

#define BUSY_KEYS 300

/* The others charge 2 at a time, so a key that is copied in the middle of a change is odd. */
static int64_t save_or_check(void *policy, int index)
{
    ratemap *map = ((ratemap_policy *)policy)->map;

    if (index == 0)
        return usleep(1000) == 0 && ratemap_save(map, NULL, NULL) == RATEMAP_OK ? 0 : RACER_FAILED;
    for (uint64_t i = 0; i < 8 * (uint64_t)BUSY_KEYS; i++) {
        uint64_t key = i % BUSY_KEYS;
        if (ratemap_check(policy, &key, sizeof key, 2, NULL) != RATEMAP_OK)
            return RACER_FAILED;
    }
    return 0;
}

Test(snapshot, each_key_is_consistent_while_checks_continue)
{
    FOR_ALGORITHMS (algorithm) {
        struct settings text = policy_text(algorithm, 200, endless_period(), "keys = 600");
        ratemap_policy *policy = ratemap_find(open_saving(text.text), "p");
        ratemap_decision decision;
        int wrong = 0;

        for (uint64_t key = 0; key < BUSY_KEYS; key++)
            wrong += ratemap_check(policy, &key, sizeof key, 2, NULL) != RATEMAP_OK;
        race(PROCESSES, save_or_check, policy);
        cr_assert_eq(destroy(scratch_path("region")), RATEMAP_OK);
        policy = ratemap_find(open_saving(text.text), "p");
        for (uint64_t key = 0; key < BUSY_KEYS; key++) {
            ratemap_peek(policy, &key, sizeof key, 0, &decision);
            long used = lround(decision.limit - decision.remaining);
            wrong += used % 2 != 0 || used < 2 || used > 2 + 16 * (RACERS - 1);
        }
        cr_expect_eq(wrong, 0, "%s", algorithms[algorithm]->name);
        cr_expect_eq(ratemap_verify(policy->map, NULL, NULL, NULL), RATEMAP_OK);
        remove_all();
    }
}
