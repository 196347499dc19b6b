/* The fast path's shortcuts must never change a decision. */
#include <stdio.h>

#include "check/fast_path.h"
#include "engine/rank_keys.h"
#include "handle/map.h"
#include "handle/rcu.h"
#include "support/criterion_helpers.h"

SUITE(fast_path);

Test(fast_path, keys_that_the_vector_scan_cannot_tell_apart_keep_their_own_counts)
{
    ratemap_policy *policy = open_policy("limit = 5/366d\nkeys = 1");
    uint64_t scanned_bits = fingerprint(policy, "key") & 0xffff0000;
    char keys[2 * GROUP_SLOTS][16];

    for (unsigned found = 0, number = 0; found < COUNT_OF(keys); number++) {
        snprintf(keys[found], sizeof *keys, "%u", number);
        found += (fingerprint(policy, keys[found]) & 0xffff0000) == scanned_bits;
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        cr_expect_eq(admitted_of(policy, keys[i], 2), 2);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        cr_expect_eq(admitted_of(policy, keys[i], 9), 3);
}

Test(fast_path, the_scan_finds_a_key_in_each_of_its_slots)
{
    static struct shared_pair slots[2 * GROUP_SLOTS];
    struct table table = table_at(slots, 2, 0, NULL);
    uint64_t key = fingerprint_of(fibonacci_hash(1));

    for (uint64_t i = 0; i < COUNT_OF(slots); i++) {
        cr_expect_null(table_find(&table, key).slot);
        slots[i].tag = key | TAG_EPOCH | SLOT_OCCUPIED;
        slots[i].state = i;

        struct slot_ref place = table_find(&table, key);
        cr_expect(place.slot == &slots[i] && place.seen.state == i);
        slots[i].tag = key | SLOT_FROZEN;
        cr_expect_null(table_find(&table, key).slot);
        slots[i].tag = 0;
    }
}

Test(fast_path, the_fast_path_of_the_wrong_algorithm_gives_the_same_decisions)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 5, endless_period(), "keys = 1");

        cr_expect_eq(admitted_of(policy, "key", 2), 2);
        policy->fast_path[false] = fast_path_for((uint32_t)(algorithm + 2) % KEY_ALGORITHMS, false);
        cr_expect_eq(admitted_of(policy, "key", 9), 3);
    }
}

Test(fast_path, the_callers_own_rcu_read_lock_is_preserved)
{
    ratemap_policy *policy = open_policy("limit = 5/366d");

    cr_expect_eq(admitted_of(policy, "key", 2), 2);
    urcu_bp_read_lock();
    cr_expect_eq(admitted_of(policy, "key", 2), 2);
    cr_expect_eq(urcu_bp_read_ongoing(), 1);
    urcu_bp_read_unlock();
    cr_expect_eq(admitted_of(policy, "key", 9), 1);
    cr_expect_eq(urcu_bp_read_ongoing(), 0);
}

Test(fast_path, ranking_keys_by_state_agrees_with_their_usage)
{
    uint64_t seed = 0, evictions = 0;
    int64_t now = 0;
    struct probe probe;

    FOR_ALGORITHMS (number) {
        ratemap_policy *policy = open_algorithm(number, 7, "m", "keys = 1");
        const struct view *view = policy->view;

        for (int i = 0; view->algorithm->live_states && i < 5000; i++) {
            char key[] = {(char)('a' + random_below(&seed, 20)), '\0'};
            struct key_times times = {.now = (uint64_t)now, .latest = (uint64_t)now};

            (i % 8 ? charge_at : refund_at)(policy, key, (double)(1 + random_below(&seed, 30)),
                                            now);
            probe_read(&probe, &view->table, fingerprint(policy, key));

            struct ranking fast = rank_keys(view->algorithm, view, &probe, times);
            struct ranking slow = rank_by_usage(view->algorithm, view, &probe, times);
            bool evicts = slow.live == ALL_CANDIDATES;
            cr_assert(fast.live == slow.live && (!evicts || fast.least_used == slow.least_used));
            evictions += evicts;
            now += i % 500 ? (int64_t)random_below(&seed, NS_PER_SECOND) : SECONDS(3600);
        }
    }
    cr_expect_gt(evictions, 3000);
}

Test(fast_path, a_flood_evicts_the_least_used_keys_and_counts_each)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, endless_period(), "keys = 1");

        cr_expect_eq(admitted_of(policy, "heavy", 4), 3);
        for (uint64_t key = 0; key < 1000; key++)
            cr_assert_eq(ratemap_check(policy, &key, sizeof key, 1, NULL), RATEMAP_OK);
        cr_expect_eq(admitted_of(policy, "heavy", 1), 0);
        cr_expect_eq(stats_of(policy).evicted, 1001 - CANDIDATES);
    }
}

Test(fast_path, a_dry_run_is_never_delayed_or_denied)
{
    ratemap_policy *policy =
        open_policy("algorithm = leaky-bucket\nlimit = 5/366d\ndry_run = true");
    ratemap_decision decision;

    for (int i = 0; i < 10; i++) {
        cr_expect_eq(ratemap_check(policy, "key", 3, 1, &decision), RATEMAP_OK);
        cr_expect_eq(decision.delay_ns, 0);
    }
    cr_expect_eq(stats_of(policy).delayed, 0);
    cr_expect_eq(stats_of(policy).would_deny, 4);
}
