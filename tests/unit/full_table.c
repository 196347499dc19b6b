/* A full table: eviction, `when_full`, and how many keys fit. */
#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"
#include "table/insert.h"

SUITE(full_table);

/* With `keys = 1` a table is one pair of groups, so every key has the same candidates. */
static void fill(ratemap_policy *policy, int64_t step_ns)
{
    for (uint64_t key = 0; key < CANDIDATES; key++)
        cr_assert_eq(check_number(policy, key, (int64_t)key * step_ns, NULL), RATEMAP_OK);
}

Test(full_table, a_flood_does_not_evict_a_key_that_has_used_its_limit)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 10, "d", "keys = 2000");
        int denied = 0;

        cr_expect(check_at(policy, "attacker", 10, 0).allowed);
        for (uint64_t key = 0; key < UINT64_C(100) * 2000; key++)
            denied += check_number(policy, key, (int64_t)key * 1000, NULL) != RATEMAP_OK;
        cr_expect_eq(denied, 0);
        cr_expect_gt(stats_of(policy).evicted, 190000);
        cr_expect_eq(check_at(policy, "attacker", 1, SECONDS(1)).reason, RATEMAP_REASON_LIMIT);
    }
}

Test(full_table, a_flood_on_one_policy_does_not_affect_another)
{
    ratemap *map =
        open_text("[policy a]\nlimit = 1/d\nkeys = 1\n[policy b]\nlimit = 1/d\nkeys = 1");

    cr_expect(check_at(ratemap_find(map, "b"), "key", 1, 0).allowed);
    for (uint64_t key = 0; key < 1000; key++)
        check_number(ratemap_find(map, "a"), key, 0, NULL);
    cr_expect(!check_at(ratemap_find(map, "b"), "key", 1, 0).allowed);
}

Test(full_table, a_key_that_evicts_another_starts_with_nothing_charged)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, "d", "keys = 1");

        fill(policy, 0);
        cr_expect_eq(peek_at(policy, "new", 3, 0).reason, RATEMAP_REASON_OK);
        cr_expect_eq(stats_of(policy).evicted, 0);
        cr_expect_eq(check_at(policy, "new", 1, 0).remaining, 2);
        cr_expect_eq(check_at(policy, "new", 2, 0).reason, RATEMAP_REASON_OK);
        cr_expect_eq(stats_of(policy).evicted, 1);
    }
}

Test(full_table, deny_lasts_exactly_until_a_candidate_expires)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "m", "keys = 1\nwhen_full = deny");

        fill(policy, SECONDS(1));
        ratemap_decision denial = check_at(policy, "new", 1, SECONDS(20));
        int64_t free_at = SECONDS(20) + denial.retry_after_ns;

        cr_expect(!denial.allowed && denial.reason == RATEMAP_REASON_TABLE_FULL);
        cr_expect_eq(free_at, SECONDS(algorithm == ALGORITHM_sliding_counter ? 120 : 60));
        cr_expect_eq(peek_at(policy, "new", 1, free_at - 1).reason, RATEMAP_REASON_TABLE_FULL);
        cr_expect(check_at(policy, "new", 0, free_at - 1).allowed);
        cr_expect(check_at(policy, "new", 1, free_at).allowed);
        cr_expect(stats_of(policy).table_full == 1 && stats_of(policy).evicted == 0);
    }
}

Test(full_table, allow_admits_new_keys_and_still_limits_existing_ones)
{
    ratemap_policy *policy = open_policy("limit = 1/m\nkeys = 1\nwhen_full = allow");

    fill(policy, 0);
    for (int i = 0; i < 3; i++) {
        ratemap_decision decision = check_at(policy, "new", 1, 0);
        cr_expect(decision.allowed && decision.reason == RATEMAP_REASON_TABLE_FULL);
    }
    cr_expect_eq(check_number(policy, 0, 0, NULL), RATEMAP_DENIED);
    cr_expect_eq(stats_of(policy).table_full, 3);
}

Test(full_table, a_reset_frees_the_slot)
{
    ratemap_policy *policy = open_policy("limit = 1/m\nkeys = 1\nwhen_full = deny");
    uint64_t key = 5;

    fill(policy, 0);
    cr_expect_eq(ratemap_reset(policy, &key, sizeof key), RATEMAP_OK);
    cr_expect(check_at(policy, "new", 1, 0).allowed);
}

/* One key arrives and one expires each millisecond, so exactly `keys` are live throughout. */
Test(full_table, the_configured_number_of_keys_always_fits)
{
    static const int sizes[] = {1, 16, 17, 40, 100, 300, 1000, 10000, 20000};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ratemap_policy *policy =
            open_policy("limit = 1/%dms\nkeys = %d\nwhen_full = deny", sizes[i], sizes[i]);
        for (uint64_t key = 0; key < 100000; key++)
            check_number(policy, key, (int64_t)(key * NS_PER_MS), NULL);
        cr_expect_eq(stats_of(policy).table_full, 0, "keys = %d", sizes[i]);
    }
}

Test(full_table, more_keys_never_get_fewer_slots_and_from_ten_thousand_get_two_each)
{
    for (uint64_t keys = 1; keys < 20000; keys++) {
        uint64_t slots = table_groups_for(keys) * GROUP_SLOTS;
        cr_assert_geq(table_groups_for(keys + 1), table_groups_for(keys));
        cr_assert(slots + GROUP_SLOTS > 2 * keys && (keys < 10000 || slots <= 2 * keys), "%d",
                  (int)keys);
    }
}

static int nearly_full_groups(const ratemap_policy *policy)
{
    const struct table *table = &policy->view->table;
    int groups = 0;

    for (uint64_t first = 0; first < table_slot_count(table); first += GROUP_SLOTS) {
        int held = 0;
        for (uint64_t index = first; index < first + GROUP_SLOTS; index++)
            held += tag_kind(table_slot_ref(table, index).seen.tag) == SLOT_OCCUPIED;
        groups += held >= GROUP_SLOTS - 1;
    }
    return groups;
}

/* Random inserts leave about 116 nearly full groups, give or take 11. */
Test(full_table, migration_fills_the_groups_as_evenly_as_random_inserts)
{
    ratemap_policy *policy = open_policy("limit = 1/d\nkeys = 100k");

    for (uint64_t key = 0; key < 100000; key++)
        check_number(policy, key, 0, NULL);
    for (int limit = 2; limit <= 4; limit++)
        apply_policy(policy, "limit = %d/d\nkeys = 100k", limit);
    cr_expect_eq(stats_of(policy).live_keys, 100000);
    cr_expect_lt(nearly_full_groups(policy), 220);
}

static int64_t offer_own_keys(void *policy, int index)
{
    int64_t admitted = 0;

    for (uint64_t i = 0; i < 200; i++)
        admitted += check_number(policy, i * RACERS + (uint64_t)index, 0, NULL) == RATEMAP_OK;
    return admitted;
}

Test(full_table, racers_for_the_last_slots_fill_each_once)
{
    for (int round = 0; round < 10; round++) {
        FOR_ALGORITHMS (algorithm) {
            ratemap_policy *policy =
                open_algorithm(algorithm, 1, "m", "keys = 1\nwhen_full = deny");
            cr_expect_eq(race(THREADS, offer_own_keys, policy), CANDIDATES);
        }
    }
}
