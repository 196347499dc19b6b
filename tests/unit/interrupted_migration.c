/* Checks that race with a migration. To pause a check in the middle of an insert, the test gives it
 * a view whose is_live function first runs the competing calls. */
#include "engine/decide.h"
#include "engine/migrate.h"
#include "support/criterion_helpers.h"
#include "support/interrupted_apply.h"
#include "table/insert.h"

SUITE(interrupted_migration);

static ratemap_policy *policy;
static struct region_view *first_view;

/* With `keys = 1` every slot is a candidate for every key. */
static const struct view *start(void)
{
    policy = open_policy("limit = 1/d\nkeys = 1");
    first_view = map_pin(policy->map);
    return policy->view;
}

static void finish(void)
{
    map_unpin(policy->map, first_view);
}

static void publish_change(void)
{
    start_interrupted_migration(policy->map, "[policy p]\nlimit = 1/2d\nkeys = 1");
}

static void (*while_paused)(void);

static struct state_range pause_then_live_states(const struct params *params, uint64_t now)
{
    void (*others)(void) = while_paused;

    while_paused = NULL;
    if (others)
        others();
    return bucket_live_states(params, now);
}

static struct view pausing_view(const struct view *view, void (*others)(void))
{
    static struct algorithm algorithm;
    struct view copy = *view;

    algorithm = token_bucket;
    algorithm.live_states = pause_then_live_states;
    copy.algorithm = &algorithm;
    while_paused = others;
    return copy;
}

static uint32_t check_with(const struct view *view, const char *key)
{
    struct operation operation = {ACTION_CHECK, AS_GIVEN, fingerprint(policy, key),
                                  .receipt.cost = view->cost_of_one};
    return view->deciders.decide(view, &operation, NULL).flags;
}

static void change_and_admit(void)
{
    publish_change();
    cr_expect(check_at(policy, "key", 1, 0).allowed);
}

Test(interrupted_migration, a_claim_made_after_the_change_is_never_filled, .fini = finish)
{
    struct view old = pausing_view(start(), change_and_admit);

    check_at(policy, "neighbour", 1, 0);
    cr_expect_eq(check_with(&old, "key"), RESULT_UNFINISHED);
    cr_expect_null(while_paused);
}

Test(interrupted_migration, a_claim_made_before_the_change_is_cancelled, .fini = finish)
{
    const struct view *old = start();
    struct slot_ref claim = table_slot_ref(&old->table, 3);

    cr_assert(table_claim(&old->table, fingerprint(policy, "key"), &claim));
    change_and_admit();
    cr_expect(!cas128(claim.slot, claim.seen, slot_with_state(claim, 0)));
}

Test(interrupted_migration, a_frozen_key_keeps_its_slot_from_a_late_insert, .fini = finish)
{
    const struct view *old = start();

    for (uint64_t key = 0; key < CANDIDATES; key++)
        check_number(policy, key, 0, NULL);
    publish_change();
    for (uint64_t index = 0; index < CANDIDATES; index++)
        cr_assert(
            slot_set_kind((struct slot_ref[]){table_slot_ref(&old->table, index)}, SLOT_FROZEN));

    cr_expect_eq(check_with(old, "key"), RESULT_UNFINISHED);
    for (uint64_t key = 0; key < CANDIDATES; key++)
        cr_expect_eq(check_number(policy, key, 0, NULL), RATEMAP_DENIED);
}

/* Leaves the table as if the key had migrated into, and been reset from, a slot that the paused
 * caller will not pick. */
static void migrate_and_reset(void)
{
    struct slot_ref before[CANDIDATES];
    const struct table *table = &policy->view->table;

    for (uint64_t index = 0; index < CANDIDATES; index++)
        before[index] = table_slot_ref(table, index);
    ratemap_reset(policy, "key", 3);
    for (uint64_t index = 0; index < CANDIDATES; index++)
        cas128(before[index].slot, pair_load(before[index].slot), before[index].seen);
}

Test(interrupted_migration, a_late_migration_does_not_restore_a_key_that_was_reset, .fini = finish)
{
    start();
    check_at(policy, "key", 1, 0);
    publish_change();
    check_at(policy, "neighbour", 1, 0);

    struct view paused = pausing_view(policy->view, migrate_and_reset);
    cr_expect(migrate_key(&paused, fingerprint(policy, "key")));
    cr_expect_null(while_paused);
    cr_expect(check_at(policy, "key", 1, 0).allowed);
}

/* If it stayed frozen, it could be migrated again after another key had taken its new slot. */
Test(interrupted_migration, any_call_completes_the_migration_of_a_key_that_is_already_copied,
     .fini = finish)
{
    __typeof__(ratemap_check) *const calls[] = {ratemap_check, ratemap_peek, ratemap_refund};
    const struct view *old = start();

    cr_assert_eq(ratemap_check(policy, "key", 3, 1, NULL), RATEMAP_OK);
    struct slot_ref source = table_find(&old->table, fingerprint(policy, "key"));
    publish_change();
    cr_assert(migrate_key(policy->view, fingerprint(policy, "key")));

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        /* A caller that dies just before its last step leaves the old slot frozen. */
        source.seen = pair_load(source.slot);
        cr_assert(slot_set_kind(&source, SLOT_FROZEN));
        cr_expect_geq(calls[i](policy, "key", 3, 1, NULL), 0);
        cr_expect_eq(tag_kind(pair_load(source.slot).tag), SLOT_MOVED, "call %zu", i);
    }
}
