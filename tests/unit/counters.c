/* A policy's statistics, and its list of the most denied keys. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counters/denied_keys.h"
#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"

SUITE(counters);

struct totals {
    ratemap_policy *policy;
    _Atomic uint64_t allowed, denied, delayed, would_deny, ran_dry, table_full;
};

#define LEAKY "algorithm = leaky-bucket\nlimit = 1/d\nqueue = 40\nwhen_full = deny\nkeys = 100\n"

static int64_t check_and_count(void *context, int index)
{
    struct totals *totals = context;
    uint64_t seed = (uint64_t)index << 32;

    for (uint64_t i = 0; i < 20000; i++) {
        ratemap_decision decision;
        int status = check_number(totals->policy, random_below(&seed, 1 + i / 20), 0, &decision);

        totals->allowed += status == RATEMAP_OK;
        totals->denied += status == RATEMAP_DENIED;
        totals->delayed += decision.delay_ns > 0;
        totals->would_deny += decision.reason == RATEMAP_REASON_DRY_RUN;
        totals->ran_dry += decision.reason == RATEMAP_REASON_OK && decision.remaining < 1;
        totals->table_full += decision.reason == RATEMAP_REASON_TABLE_FULL;
    }
    return 0;
}

Test(counters, counters_match_the_racing_callers_totals_and_survive_an_apply)
{
    struct totals *totals = shared_memory(sizeof *totals);

    totals->policy = open_policy(LEAKY);
    race(PROCESSES, check_and_count, totals);
    cr_expect_eq(stats_of(totals->policy).table_full, totals->table_full);
    apply_policy(totals->policy, "limit = 60/d\nkeys = 2000\ndry_run = true");
    race(THREADS, check_and_count, totals);

    ratemap_stats stats = stats_of(totals->policy);
    cr_expect_eq(stats.allowed + stats.denied, UINT64_C(2) * RACERS * 20000);
    cr_expect(stats.allowed == totals->allowed && stats.denied == totals->denied &&
              stats.denied > 0);
    cr_expect(stats.delayed == totals->delayed && stats.delayed > 0);
    cr_expect(stats.would_deny == totals->would_deny && stats.would_deny > 0);
    cr_expect(stats.ran_dry == totals->ran_dry && stats.ran_dry > 0);
    cr_expect(stats.table_full == totals->table_full && stats.table_full > 0);
    cr_expect_eq(stats.capacity, 2000);
}

#define INCREMENTS 2000000

/* Half of the racers have no rseq area, as with musl. All keep moving from one CPU to another. */
static int64_t count_while_moving(void *block, int index)
{
    cpu_set_t allowed, one;

#ifdef CPU_HAS_RSEQ
    if (index % 2 && __rseq_size > 0 &&
        syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset, sizeof(struct rseq),
                RSEQ_FLAG_UNREGISTER, RSEQ_SIG) != 0)
        return RACER_FAILED;
#endif
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t i = 0, cpu = (size_t)index; i < INCREMENTS; i++) {
        if (i % 20000 == 0) {
            do
                cpu = (cpu + 1) % CPU_SETSIZE;
            while (!CPU_ISSET(cpu, &allowed));
            CPU_ZERO(&one);
            CPU_SET(cpu, &one);
            sched_setaffinity(0, sizeof one, &one);
        }
        COUNT((struct policy_block *)block, denied);
    }
    return 0;
}

Test(counters, no_count_is_lost_between_cpus_or_between_threads_with_and_without_rseq)
{
    ratemap_policy *policy = open_policy("limit = 1/d");
    struct policy_block *block = policy->view->block;
    uint64_t unowned = 0;

    race(PROCESSES, count_while_moving, block);
    cr_expect_eq(stats_of(policy).denied, (uint64_t)RACERS * INCREMENTS);
    for (size_t i = OWNED_SHARDS; i < COUNTER_SHARDS; i++)
        unowned += block->shards[i].denied;
    cr_expect_geq(unowned, (uint64_t)RACERS / 2 * INCREMENTS);
}

Test(counters, only_checks_count_and_a_key_runs_dry_once_until_it_has_a_token_again)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, "m", "");

        check_at(policy, "key", 2, 0);
        cr_expect_eq(stats_of(policy).ran_dry, 0);
        check_at(policy, "key", 0.5, 0);
        charge_at(policy, "key", 0.25, 0);
        peek_at(policy, "key", 3, 0);
        cr_expect_eq(stats_of(policy).ran_dry, 1);
        refund_at(policy, "key", 9, 0);
        charge_at(policy, "key", 1e300, 0);
        ratemap_check(policy, "", 0, 1, NULL);

        ratemap_stats stats = stats_of(policy);
        cr_expect(stats.ran_dry == 2 && stats.allowed == 2 && stats.denied == 0, "%zu", algorithm);
    }
}

Test(counters, a_key_is_live_until_it_has_nothing_charged)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "m", "keys = 1000");

        for (uint64_t key = 0; key < 700; key++)
            check_number(policy, key, key < 200 ? 0 : SECONDS(120), NULL);
        cr_expect_eq(stats_of(policy).live_keys, 500);
        peek_at(policy, "key", 1, SECONDS(240));
        cr_expect_eq(stats_of(policy).live_keys, 0);
    }
}

/* Each shard times its first check and then one in 256, whichever CPUs the test runs on. */
Test(counters, one_check_in_256_is_timed)
{
    ratemap_policy *policy = open_policy("limit = 1000/d");
    uint64_t samples = 0, least_sum_ns = 0;

    for (int i = 0; i < 256 * 1000; i++)
        ratemap_check(policy, "key", 3, 1, NULL);

    ratemap_stats stats = stats_of(policy);
    for (size_t i = 0; i < RATEMAP_LATENCY_BUCKETS; i++) {
        samples += stats.latency[i];
        least_sum_ns +=
            i > 0 ? stats.latency[i] * ((uint64_t)RATEMAP_LATENCY_FIRST_NS << (i - 1)) : 0;
    }
    cr_expect(samples >= 1000 && samples <= 1000 + COUNTER_SHARDS);
    cr_expect_gt(stats.latency_sum_ns, least_sum_ns);
}

static ratemap_denied_key listed[RATEMAP_DENIED_KEYS_MAX];

static int list_denied(ratemap_policy *policy)
{
    return ratemap_denied_keys(policy, listed, COUNT_OF(listed));
}

static void deny(ratemap_policy *policy, const char *key, int times, int64_t now_ns)
{
    for (int i = 0; i < times; i++)
        ratemap_check_at(policy, key, strlen(key), 2, now_ns, NULL);
}

static bool is_listed(int rank, const char *key, uint64_t least, uint64_t most)
{
    const ratemap_denied_key *entry = &listed[rank];

    return entry->key_len == strlen(key) && memcmp(entry->key, key, entry->key_len) == 0 &&
           entry->denials >= least && entry->denials <= most;
}

Test(counters, denied_keys_are_listed_by_name_with_the_worst_first)
{
    static char long_key[RATEMAP_KEY_MAX] = "a\0b";
    ratemap_policy *policy = open_policy("limit = 1/d");

    check_at(policy, "admitted", 1, 0);
    deny(policy, "bob", 3, SECONDS(5));
    deny(policy, "alice", 500, SECONDS(7));
    ratemap_check_at(policy, long_key, sizeof long_key, 2, 0, NULL);

    cr_assert_eq(list_denied(policy), 3);
    cr_expect(is_listed(0, "alice", 500, 500) && listed[0].last_ns == SECONDS(7));
    cr_expect(is_listed(1, "bob", 3, 3));
    cr_expect(listed[2].key_len == sizeof long_key &&
              !memcmp(listed[2].key, long_key, sizeof listed[2].key));
    cr_expect_eq(ratemap_denied_keys(policy, listed, 1), 1);
}

Test(counters, a_persistent_key_ranks_first_in_a_flood_until_it_goes_quiet)
{
    ratemap_policy *policy = open_policy("limit = 1/d");

    for (int hour = 0; hour < 2; hour++) {
        for (int i = 0; i < 200000 >> hour; i++) {
            char one_off[16];
            snprintf(one_off, sizeof one_off, "%d", i);
            deny(policy,
                 i % 10 ? one_off
                 : hour ? "second"
                        : "first",
                 1, SECONDS(hour * 3600 + i / 5000));
        }
        cr_assert_eq(list_denied(policy), RATEMAP_DENIED_KEYS_MAX);
        cr_expect(is_listed(0, hour ? "second" : "first", 18000U >> hour, 20000U >> hour));
    }
}

Test(counters, a_key_under_attack_has_its_denials_estimated)
{
    ratemap_policy *policy = open_policy("limit = 1/d");

    deny(policy, "key", 2000000, 0);
    cr_assert_eq(list_denied(policy), 1);
    cr_expect(is_listed(0, "key", 1800000, 2200000));
}

Test(counters, keys_that_take_turns_in_a_flood_are_all_sampled)
{
    static const char *const keys[] = {"a", "b", "c", "d"};
    ratemap_policy *policy = open_policy("limit = 1/d");

    for (size_t i = 0; i < 1000000; i++)
        deny(policy, keys[i % COUNT_OF(keys)], 1, 0);
    cr_assert_eq(list_denied(policy), COUNT_OF(keys));
    cr_expect(listed[0].denials <= 280000 && listed[COUNT_OF(keys) - 1].denials >= 220000);
}

Test(counters, a_key_that_is_denied_once_never_shows_more_and_is_listed_after_the_flood)
{
    ratemap_policy *policy = open_policy("limit = 1/d");
    char key[16];

    for (int i = 0; i < 200000; i++) {
        snprintf(key, sizeof key, "%d", i);
        deny(policy, key, 1, 0);
    }
    cr_expect(
        denials_are_sampled(&policy->view->block->denial_budget, fingerprint(policy, "new"), 0));
    cr_expect(list_denied(policy) == RATEMAP_DENIED_KEYS_MAX && listed[0].denials == 1);

    policy = open_policy("limit = 1/d");
    deny(policy, "attacker", 100000, 0);
    deny(policy, "once", 1, (int64_t)NS_PER_MS);
    cr_expect(list_denied(policy) == 2 && is_listed(1, "once", 1, 1));
}

Test(counters, a_caller_that_loses_the_race_for_the_last_exact_record_starts_no_new_burst)
{
    ratemap_policy *policy = open_policy("limit = 1/d");
    struct denial_budget *budget = &policy->view->block->denial_budget;

    deny(policy, "key", 1 + 10000, 0); /* the first has its own budget */
    cr_assert(denials_are_sampled(budget, fingerprint(policy, "key"), 0));
    denial_budget_spend(budget, fingerprint(policy, "key"), 0, false);
    cr_expect(denials_are_sampled(budget, fingerprint(policy, "key"), 0));
}

Test(counters, a_given_time_that_lags_the_clock_is_no_flood)
{
    ratemap_policy *policy = open_policy("limit = 1/d");

    ratemap_check(policy, "now", 3, 2, NULL);
    deny(policy, "then", 1, 0);
    cr_expect_eq(list_denied(policy), 2);
}

static bool block_contains(const ratemap_policy *policy, const char *text)
{
    return memmem(policy->view->block, sizeof(struct policy_block), text, strlen(text));
}

Test(counters, with_record_keys_off_no_name_is_kept)
{
    ratemap_policy *policy = open_policy("limit = 1/d");

    check_at(policy, "only admitted", 1, 0);
    deny(policy, "alice@example.org", 1, 0);
    cr_expect(block_contains(policy, "alice@example.org") &&
              !block_contains(policy, "only admitted"));

    apply_policy(policy, "limit = 1/d\n[ratemap]\nrecord_keys = false");
    deny(policy, "bob@example.org", 1, 0);
    cr_expect(list_denied(policy) == 0 && !block_contains(policy, "example.org"));

    apply_policy(policy, "limit = 1/d\nrecord_keys = true\n[ratemap]\nrecord_keys = false");
    deny(policy, "carol", 1, 0);
    cr_expect(list_denied(policy) == 1 && is_listed(0, "carol", 1, 1));
}

Test(counters, a_half_written_name_is_hidden_until_the_next_denial_repairs_it)
{
    ratemap_policy *policy = open_policy("limit = 1/d");

    deny(policy, "a key of two words", 1, 0);
    for (size_t i = 0; i < RATEMAP_DENIED_KEYS_MAX; i++)
        shared_store(&policy->view->block->denied.names[i].words[1], 0);
    cr_expect_eq(list_denied(policy), 0);
    deny(policy, "a key of two words", 1, 0);
    cr_expect(list_denied(policy) == 1 && is_listed(0, "a key of two words", 2, 2));
}
