/* The fast path's shortcuts must never change a decision. */
#include <stdio.h>

#include "check/fast_path.h"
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
        policy->fast_path[false] =
            fast_path_for((uint32_t)(algorithm + 2) % ALGORITHM_COUNT, false);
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
