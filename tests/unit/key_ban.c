/* Bans of a key in one policy, started by a denial or by an operator. */
#include <stdio.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"
#include "support/records.h"

SUITE(key_ban);

#define START          DAYS(20000)
#define MINUTES(count) SECONDS((count)*60)
#define LOGIN          "algorithm = sliding-log\nlimit = 2/m\n"

/* Uses up the key's limit, and returns the length of the ban that follows. */
static int64_t exceed(ratemap_policy *policy, const char *key, int64_t now_ns)
{
    cr_assert(check_at(policy, key, 2, now_ns).allowed);

    ratemap_decision decision = check_at(policy, key, 1, now_ns);
    cr_assert_eq(decision.reason, RATEMAP_REASON_BANNED);
    return decision.retry_after_ns;
}

Test(key_ban, checks_during_a_ban_are_denied_and_neither_charge_nor_extend_it)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m");

    cr_expect_eq(exceed(policy, "key", START), MINUTES(10));
    cr_expect(check_at(policy, "other", 1, START).allowed);

    ratemap_decision during = check_at(policy, "key", 1, START + MINUTES(10) - 5);
    cr_expect_eq(during.reason, RATEMAP_REASON_BANNED);
    cr_expect_eq(during.retry_after_ns, 5);
    cr_expect_eq(during.remaining, 0);
    cr_expect(check_at(policy, "key", 2, START + MINUTES(10)).allowed);
    cr_expect_eq(stats_of(policy).bans_started, 1);
}

Test(key_ban, every_algorithm_starts_a_ban_with_or_without_a_decision)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, endless_period(), "ban = 1h");
        int admitted = 0;

        for (int i = 0; i < 5; i++)
            admitted += ratemap_check(policy, "key", 3, 1, NULL) == RATEMAP_OK;
        cr_expect_eq(admitted, 3);
        cr_expect_str_eq(listed_records(policy->map, NULL), "ban p key step 1");
    }
}

Test(key_ban, a_ban_lasts_until_the_limit_would_admit_the_request_if_that_is_later)
{
    cr_expect_eq(exceed(open_policy(LOGIN "ban = 1s"), "key", START), MINUTES(1));
}

Test(key_ban, bans_escalate_and_the_last_step_repeats)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m, 1h, 1d");
    static const int64_t lengths[] = {MINUTES(10), MINUTES(60), DAYS(1), DAYS(1)};
    int64_t now = START;

    for (size_t i = 0; i < COUNT_OF(lengths); now += lengths[i++])
        cr_expect_eq(exceed(policy, "key", now), lengths[i]);
}

Test(key_ban, a_key_returns_to_the_first_step_after_the_longest_one_without_a_ban)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m, 1h");

    exceed(policy, "early", START);
    exceed(policy, "late", START);
    cr_expect_eq(exceed(policy, "early", START + MINUTES(70) - 1), MINUTES(60));
    cr_expect_eq(exceed(policy, "late", START + MINUTES(70)), MINUTES(10));
}

Test(key_ban, a_ban_and_its_step_survive_an_apply)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m, 1h");

    exceed(policy, "key", START);
    apply_policy(policy, LOGIN "keys = 77\nban = 10m, 2h");
    cr_expect_eq(peek_at(policy, "key", 1, START + MINUTES(4)).retry_after_ns, MINUTES(6));
    cr_expect_eq(exceed(policy, "key", START + MINUTES(10)), MINUTES(120));
}

Test(key_ban, a_peek_a_charge_and_a_dry_run_start_no_ban)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m");
    ratemap_policy *trial = open_policy(LOGIN "ban = 10m\ndry_run = true");

    charge_at(policy, "key", 3, START);
    cr_expect_eq(peek_at(policy, "key", 1, START).reason, RATEMAP_REASON_LIMIT);
    cr_expect_str_empty(listed_records(policy->map, NULL));
    cr_expect_eq(admitted_of(trial, "key", 5), 5);
    cr_expect_str_empty(listed_records(trial->map, NULL));
}

Test(key_ban, releasing_no_permit_is_harmless_in_a_policy_with_bans)
{
    FOR_ALGORITHMS (algorithm)
        cr_expect_eq(
            ratemap_release(open_algorithm(algorithm, 3, "1h", "ban = 1h"), (ratemap_permit){{0}}),
            RATEMAP_DENIED);
}

Test(key_ban, credit_is_spent_before_a_ban_starts)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m");

    grant(policy, "key", 3);
    cr_expect_eq(admitted_of(policy, "key", 5), 5);
    cr_expect_eq(key_info(policy, "key").ban_left_ns, 0);
}

Test(key_ban, a_request_with_several_limits_starts_the_ban_of_the_one_that_denies)
{
    ratemap *map = open_text("[policy wide]\nlimit = 9/d\nban = 1d\n[policy p]\n" LOGIN "ban = 1h");
    ratemap_request both[] = {request_for(ratemap_find(map, "wide"), "key", 1),
                              request_for(ratemap_find(map, "p"), "key", 1)};
    ratemap_decision decision;

    for (int i = 0; i < 4; i++)
        cr_expect_eq(ratemap_check_all(both, 2, &decision, NULL), i < 2 ? 0 : RATEMAP_DENIED);
    cr_expect_eq(decision.reason, RATEMAP_REASON_BANNED);
    cr_expect_str_eq(listed_records(map, NULL), "ban p key step 1");
    cr_expect_float_eq(key_info(both[0].policy, "key").used, 2, 0.01);
}

Test(key_ban, a_reset_or_an_unban_ends_an_automatic_ban_with_its_usage_and_step)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m, 1h");

    exceed(policy, "key", START);
    cr_assert_eq(ratemap_reset(policy, "key", 3), RATEMAP_OK);
    cr_expect_eq(exceed(policy, "key", START), MINUTES(10));
    cr_expect_eq(must_clear(policy->map, RECORD(RATEMAP_RECORD_BAN, NULL, "key")), 1);
    cr_expect_eq(exceed(policy, "key", START), MINUTES(10));
}

Test(key_ban, an_operators_ban_wins_over_an_override_and_keeps_the_usage)
{
    ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 2/h");
    ratemap_decision decision;

    override(policy, "key", "5/h");
    cr_assert_eq(admitted_of(policy, "key", 1), 1);
    must_set(policy->map, RECORD(RATEMAP_RECORD_BAN, policy, "key", .reason = "fraud"));
    cr_expect_eq(ratemap_check(policy, "key", 3, 1, &decision), RATEMAP_DENIED);
    cr_expect_eq(decision.retry_after_ns, RATEMAP_NEVER);
    cr_expect_str_eq(key_info(policy, "key").ban_reason, "fraud");
    cr_expect_eq(must_clear(policy->map, RECORD(RATEMAP_RECORD_BAN, policy, "key")), 1);
    cr_expect_eq(must_clear(policy->map, RECORD(RATEMAP_RECORD_BAN, policy, "key")), 0);
    cr_expect_eq(admitted_of(policy, "key", 9), 4);
}

Test(key_ban, a_flood_of_bans_evicts_the_shortest_and_never_an_operators_record)
{
    ratemap_policy *policy =
        open_policy(LOGIN "ban = 10m, 1d\n[ratemap]\nmax_records = 1\nmax_auto_bans = 8");
    char key[16];

    exceed(policy, "twice", START);
    exceed(policy, "twice", START + MINUTES(10));
    ban(policy->map, policy, "by hand");
    for (int i = 0; i < 1000; i++) {
        snprintf(key, sizeof key, "%d", i);
        exceed(policy, key, START + MINUTES(11));
    }
    cr_expect_eq(record_stats(policy->map).auto_bans, 8);
    cr_expect_eq(peek_at(policy, "twice", 1, START + MINUTES(30)).reason, RATEMAP_REASON_BANNED);
    cr_expect_eq(peek_at(policy, "by hand", 1, START + MINUTES(30)).reason, RATEMAP_REASON_BANNED);
    cr_expect_eq(record_stats(policy->map).evicted_bans, 1000 - 7);
}

static int64_t exceed_many_keys(void *policy, int index)
{
    int64_t admitted = 0;

    (void)index;
    for (uint64_t i = 0; i < 3000; i++)
        admitted += check_number(policy, i / 3, START, NULL) == RATEMAP_OK;
    return admitted;
}

static void add_step(const ratemap_record *record, void *total)
{
    *(uint64_t *)total += record->step;
}

Test(key_ban, racing_denials_start_one_ban_of_the_first_step)
{
    ratemap_policy *policy = open_policy(LOGIN "ban = 10m, 1h");
    uint64_t steps = 0;

    cr_expect_eq(race(PROCESSES, exceed_many_keys, policy), 2000);
    cr_expect_eq(ratemap_record_list(policy->map, NULL, add_step, &steps), 1000);
    cr_expect_eq(steps, 1000);
    cr_expect_eq(stats_of(policy).bans_started, 1000);
}
