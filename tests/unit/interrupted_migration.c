/* Callers that a change of policies overtakes. To stall one in the middle of an insert, the test
 * gives it a view whose algorithm lets the others run when it is first asked whether a key is live.
 */
#include "engine/decide.h"
#include "engine/migrate.h"
#include "support/dead_changer.h"
#include "support/support.h"
#include "table/insert.h"

SUITE(interrupted_move);

static ratemap_policy *policy;
static struct region_view *first_snapshot;

/* With `keys = 1` every slot is a candidate for every key. */
static const struct view *start(void)
{
    policy = open_policy("limit = 1/d\nkeys = 1");
    first_snapshot = map_pin(policy->map);
    return policy->view;
}

static void finish(void)
{
    map_unpin(policy->map, first_snapshot);
}

static void publish_change(void)
{
    leave_moving(policy->map, "[policy p]\nlimit = 1/2d\nkeys = 1");
}

static void (*meanwhile)(void);

static bool stall_then_is_live(const struct params *params, struct record record, uint64_t now)
{
    void (*others)(void) = meanwhile;

    meanwhile = NULL;
    if (others)
        others();
    return bucket_is_live(params, record, now);
}

static struct view stalling(const struct view *view, void (*others)(void))
{
    static struct algorithm algorithm;
    struct view copy = *view;

    algorithm = token_bucket;
    algorithm.is_live = stall_then_is_live;
    copy.algorithm = &algorithm;
    meanwhile = others;
    return copy;
}

static uint32_t check_with(const struct view *view, const char *key)
{
    struct operation question = {
        ACTION_CHECK, AS_GIVEN, fingerprint(policy, key), {.cost = view->cost_of_one}};
    return view->decide(view, &question, NULL).flags;
}

static void change_and_admit(void)
{
    publish_change();
    cr_expect(check_at(policy, "key", 1, 0).allowed);
}

Test(interrupted_move, a_claim_made_after_the_change_is_never_filled, .fini = finish)
{
    struct view old = stalling(start(), change_and_admit);

    check_at(policy, "neighbour", 1, 0);
    cr_expect_eq(check_with(&old, "key"), RESULT_UNFINISHED);
    cr_expect_null(meanwhile);
}

Test(interrupted_move, a_claim_made_before_the_change_is_cancelled, .fini = finish)
{
    const struct view *old = start();
    struct slot_ref claim = table_slot_ref(&old->table, 3);

    cr_assert(table_claim(&old->table, fingerprint(policy, "key"), &claim));
    change_and_admit();
    cr_expect(!cas128(claim.slot, claim.seen, slot_with_state(claim, 0)));
}

Test(interrupted_move, a_frozen_key_keeps_its_slot_from_a_late_insert, .fini = finish)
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

/* Leaves the table as if the key had passed through a slot that the stalled mover will not pick. */
static void move_and_reset(void)
{
    struct slot_ref before[CANDIDATES];
    const struct table *table = &policy->view->table;

    for (uint64_t index = 0; index < CANDIDATES; index++)
        before[index] = table_slot_ref(table, index);
    ratemap_reset(policy, "key", 3);
    for (uint64_t index = 0; index < CANDIDATES; index++)
        cas128(before[index].slot, pair_load(before[index].slot), before[index].seen);
}

Test(interrupted_move, a_late_mover_does_not_bring_back_a_key_that_was_reset, .fini = finish)
{
    start();
    check_at(policy, "key", 1, 0);
    publish_change();
    check_at(policy, "neighbour", 1, 0);

    struct view mover = stalling(policy->view, move_and_reset);
    cr_expect(migrate_key(&mover, fingerprint(policy, "key")));
    cr_expect_null(meanwhile);
    cr_expect(check_at(policy, "key", 1, 0).allowed);
}

/* Left frozen, it could be carried a second time once its new slot had gone to another key. */
Test(interrupted_move, any_call_finishes_the_move_of_a_key_that_has_arrived, .fini = finish)
{
    __typeof__(ratemap_check) *const calls[] = {ratemap_check, ratemap_peek, ratemap_refund};
    const struct view *old = start();

    cr_assert_eq(ratemap_check(policy, "key", 3, 1, NULL), RATEMAP_OK);
    struct slot_ref source = table_find(&old->table, fingerprint(policy, "key"));
    publish_change();
    cr_assert(migrate_key(policy->view, fingerprint(policy, "key")));

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        source.seen = pair_load(source.slot);
        cr_assert(
            slot_set_kind(&source, SLOT_FROZEN)); /* as a mover that dies at the end leaves it */
        cr_expect_geq(calls[i](policy, "key", 3, 1, NULL), 0);
        cr_expect_eq(tag_kind(pair_load(source.slot).tag), SLOT_MOVED, "call %zu", i);
    }
}
