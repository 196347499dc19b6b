/* Checks that die or pause between two steps. The test performs that check's steps itself. */
#include "handle/map.h"
#include "support/expected_decisions.h"
#include "table/insert.h"

SUITE(interrupted_check);

/* For a table of `keys = 1`, in which every slot is a candidate. */
static struct slot_ref claim_slot(const struct view *view, const char *key, size_t index)
{
    struct slot_ref place = {&view->table.slots[index], pair_load(&view->table.slots[index])};

    cr_assert(table_claim(&view->table, fingerprint(view->handle, key), &place));
    return place;
}

static bool finish_claim(struct slot_ref claim)
{
    return cas128(claim.slot, claim.seen, slot_with_state(claim, 0));
}

Test(interrupted_check, the_next_caller_completes_a_dead_callers_claim)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "m", "keys = 1");
        struct slot_ref claim = claim_slot(policy->view, "key", 11);

        cr_expect(check_at(policy, "key", 1, 0).allowed);
        cr_expect(!check_at(policy, "key", 1, 0).allowed);
        cr_expect_eq(table_find(&policy->view->table, fingerprint(policy, "key")).slot, claim.slot);
        cr_expect(!finish_claim(claim));
    }
}

Test(interrupted_check, only_one_of_two_duplicate_claims_can_be_completed)
{
    for (int first = 0; first < 2; first++) {
        const struct view *view = open_policy("limit = 1/m\nkeys = 1")->view;
        struct slot_ref claims[] = {claim_slot(view, "key", 2), claim_slot(view, "key", 9)};
        bool confirmed[2];

        confirmed[first] =
            table_confirm_claim(&view->table, fingerprint(view->handle, "key"), claims[first]);
        confirmed[!first] =
            table_confirm_claim(&view->table, fingerprint(view->handle, "key"), claims[!first]);
        cr_expect(confirmed[0] && finish_claim(claims[0]));
        cr_expect(!finish_claim(claims[1]));
    }
}

Test(interrupted_check, a_claim_after_a_stale_miss_is_cancelled)
{
    ratemap_policy *policy = open_policy("limit = 1/m\nkeys = 1");

    cr_expect(check_at(policy, "key", 1, 0).allowed);
    struct slot_ref claim = claim_slot(policy->view, "key", 5);
    cr_expect(!table_confirm_claim(&policy->view->table, fingerprint(policy, "key"), claim));
    cr_expect(!finish_claim(claim));
}

Test(interrupted_check, a_cancelled_claim_is_not_revived_by_a_later_one)
{
    const struct view *view = open_policy("limit = 1/m\nkeys = 1")->view;
    struct slot_ref paused = claim_slot(view, "key", 0);
    int revived = 0;

    for (int i = 0; i < 100; i++) {
        claim_slot(view, "key", 0);
        revived += finish_claim(paused);
    }
    cr_expect_eq(revived, 0);
}

Test(interrupted_check, dead_claims_do_not_use_up_the_table)
{
    ratemap_policy *policy = open_policy("limit = 1/m\nkeys = 1\nwhen_full = deny");

    for (size_t index = 0; index < CANDIDATES; index++)
        claim_slot(policy->view, (char[]){(char)('a' + index), '\0'}, index);
    for (uint64_t key = 0; key < CANDIDATES; key++)
        cr_expect_eq(check_number(policy, key, 0, NULL), RATEMAP_OK);
}

/* Does the CAS of a sliding log's admission, and stops before it writes the timestamps. */
static struct slot_ref admit_without_timestamps(const struct view *view, uint64_t cost, int64_t now)
{
    struct slot_ref place = table_find(&view->table, fingerprint(view->handle, "key"));
    struct step step = log_step(&view->params, view_record(view, place), (uint64_t)now, cost);
    struct pair stored = slot_with_state(place, step.state);

    cr_assert(step.admitted && cas128(place.slot, place.seen, stored));
    return (struct slot_ref){place.slot, stored};
}

Test(interrupted_check, a_dead_callers_log_entries_count_from_when_they_are_found)
{
    for (uint64_t cost = 1; cost <= 3; cost++) {
        ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 4/10s");
        double left = 4 - (double)cost;

        EXPECT_DECISIONS(policy, ADMIT(0, 4, 0, 10));
        admit_without_timestamps(policy->view, cost, SECONDS(10));
        EXPECT_DECISIONS(policy, DENY(12, 4, left, 10, 10), DENY(21, left + 1, left, 1, 1),
                         ADMIT(22, 4, 0, 10));
    }
}

Test(interrupted_check, a_late_timestamp_write_affects_neither_the_key_nor_the_slots_next_owner)
{
    for (uint64_t cost = 1; cost <= 3; cost++) {
        ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 4/10s\nkeys = 1");
        const struct view *view = policy->view;

        EXPECT_DECISIONS(policy, ADMIT(0, 1, 3, 10));
        struct slot_ref paused = admit_without_timestamps(view, cost, 0);
        for (int lap = 1; lap <= 6; lap++) {
            if (lap > 3)
                ratemap_reset(policy, "key", 3);
            EXPECT_DECISIONS(
                policy,
                ADMIT(100 * lap - 50, 0, lap == 1 ? 4 - (double)cost : 4, lap == 1 ? 10 : 0),
                ADMIT(100 * lap, 4, 0, 10));

            shared_word *cells = table_cells(&view->table, paused.slot);
            uint64_t before = hash_checksum(cells, 4 * sizeof *cells);
            ring_settle(&view->params, paused.slot, paused.seen, cells, 0);
            cr_expect_eq(hash_checksum(cells, 4 * sizeof *cells), before);
            EXPECT_DECISIONS(policy, DENY(100 * lap + 1, 1, 0, 9, 9));
        }
    }
}

/* A torn read can pair a claim's tag with the slot's next state, so claim ids must not repeat. */
Test(interrupted_check, a_claim_id_is_nonzero_and_unique_across_keys)
{
    const struct view *view = open_policy("limit = 1/m\nkeys = 1")->view;
    uint64_t claim_ids[200] = {0};
    int repeats = 0;

    for (size_t i = 1; i < COUNT_OF(claim_ids); i++) {
        claim_ids[i] = claim_slot(view, (char[]){(char)i, '\0'}, 0).seen.state;
        for (size_t earlier = 0; earlier < i; earlier++)
            repeats += claim_ids[earlier] == claim_ids[i];
    }
    cr_expect_eq(repeats, 0);
}
