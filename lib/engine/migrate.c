/* A key migrates in three steps: freeze its old slot, insert it in the new table, and mark the old
 * slot as moved. Any process may take any step, and every call on a key first completes them all.
 *
 *   (A) A key is charged in one table at a time. Freezing is a CAS, so a late charge to the old
 *       slot either comes first and is migrated, or fails.
 *   (B) A caller reads the generation before it fills a claim or trusts a failed lookup. So every
 *       claim that can still succeed in the old table existed before the reconfiguration, and is
 *       found and cancelled here. A table that has become a punched hole misleads nobody, and a
 *       slot that was seen as frozen or moved is never claimed.
 *   (C) A key is migrated at most once. A caller checks that the old slot is still frozen while it
 *       holds its claim; anyone who finished the migration meanwhile had to fill or cancel that
 *       claim. If a caller dies midway, the key can be migrated again only if no call has used it.
 *   (D) The old table outlives every copy from it, because migrate_all ends by cancelling the new
 *       table's claims and settling its keys.
 *   (E) A key that is dropped as expired cannot arrive later. Its claims are cancelled after that
 *       time was read, and a later claim is filled at a later time, and so with no usage.
 *
 * In (B) and (C), one process stores to one location and then loads another, while a second process
 * does the reverse. They need sequential consistency, or each could miss the other's store. (E)
 * also needs each side's clock read to stay in order with its access to the claim.
 */
#include "engine/migrate.h"

#include "algorithm/registry.h"
#include "counters/counters.h"
#include "engine/settle.h"
#include "engine/slot_alloc.h"
#include "table/lookup.h"
#include "table/scan_order.h"

/* Returns false if the slot has changed. */
static bool freeze_slot(const struct view *old, struct slot_ref *ref)
{
    if (tag_kind(ref->seen.tag) == SLOT_CLAIMED)
        return slot_clear(*ref); /* (B) */
    if (tag_kind(ref->seen.tag) == SLOT_OCCUPIED)
        return was_settled(old->algorithm, old, *ref) && slot_set_kind(ref, SLOT_FROZEN); /* (A) */
    return true;
}

/* The returned slot is NULL if the key has nothing to migrate. */
static struct slot_ref freeze(const struct view *old, uint64_t fingerprint)
{
    struct slot_ref frozen = {NULL, {0, 0}};
    struct probe probe;

    probe_read(&probe, &old->table, fingerprint);
    for (slot_set own = probe_slots_of_key(&probe, fingerprint); own; own = without_first(own)) {
        struct slot_ref ref = probe_first(&probe, own);

        while (fingerprint_of(ref.seen.tag) == fingerprint && !freeze_slot(old, &ref))
            ref.seen = pair_load(ref.slot);
        if (tag_is(ref.seen.tag, fingerprint, SLOT_FROZEN))
            frozen = ref;
    }
    return frozen;
}

struct migration_source migration_source_at(const struct view *view, const struct view *old,
                                            struct slot_ref old_ref, uint64_t now)
{
    struct record record = view_record(old, old_ref);
    uint64_t used = old->algorithm->usage(&old->params, record, now).used;

    return (struct migration_source){&old->params, record,
                                     convert_units(&old->params, &view->params, used)};
}

uint64_t migrated_state(const struct view *view, struct slot_ref claim, const struct view *old,
                        struct slot_ref old_ref, uint64_t now)
{
    const struct algorithm *algorithm = view->algorithm;
    struct migration_source source = migration_source_at(view, old, old_ref, now);
    struct record initial_state = {algorithm->initial_state(&view->params, now, claim.seen.state),
                                   table_cells(&view->table, claim.slot), NULL};

    if (algorithm->inherit && algorithm == old->algorithm)
        return algorithm->inherit(&view->params, initial_state, now, source);
    return source.used > 0 ? algorithm->charge(&view->params, initial_state, now, source.used)
                           : initial_state.state;
}

static void fill_claim(const struct view *view, struct slot_ref claim, struct slot_ref old_ref)
{
    uint64_t now = policy_clock_latest(&view->policy_clock);
    uint64_t state = migrated_state(view, claim, view->previous, old_ref, now);

    policy_clock_raise_bound(&view->policy_clock, now);
    if (pair_is_unchanged(old_ref.slot, old_ref.seen)) /* (C) */
        cas128(claim.slot, claim.seen, slot_with_state(claim, state));
    else
        slot_clear(claim);
}

/* Returns false if the key had a claim in the new table, or is already there. */
static bool drop_expired(const struct view *view, uint64_t fingerprint)
{
    struct probe probe;

    probe_read(&probe, &view->table, fingerprint);

    struct slot_ref claim = probe_find(&probe, fingerprint, SLOT_CLAIMED);
    if (claim.slot)
        slot_clear(claim); /* (E) */
    return !claim.slot && !probe_find(&probe, fingerprint, SLOT_OCCUPIED).slot;
}

/* Returns ALLOC_OK once the key is in the new table or has expired. If that table is full, the keys
 * with the highest usage stay, whatever `when_full` says. A fair share in flight takes no usage. */
static enum alloc_result insert_frozen(const struct view *view, struct slot_ref old_ref)
{
    const struct view *old = view->previous;
    struct slot_alloc alloc = {.fingerprint = fingerprint_of(old_ref.seen.tag),
                               .timing = AS_LATEST};

    while (pair_is_unchanged(old_ref.slot, old_ref.seen)) {
        struct slot_ref arrived = table_find(&view->table, alloc.fingerprint);
        if (arrived.slot && was_settled(view->algorithm, view, arrived))
            break;
        if (arrived.slot)
            continue;

        uint64_t now = policy_clock_latest(&view->policy_clock);
        if (view->policy.algorithm == ALGORITHM_fair_pool ||
            !old->algorithm->is_live(&old->params, view_record(old, old_ref), now)) {
            if (drop_expired(view, alloc.fingerprint))
                break;
            continue;
        }

        alloc.evict_below = migration_source_at(view, old, old_ref, now).used;
        enum alloc_result allocation = slot_alloc_claim(view->algorithm, view, &alloc);
        if (allocation == ALLOC_OK)
            fill_claim(view, alloc.ref, old_ref);
        else if (allocation != ALLOC_RETRY)
            return allocation;
    }
    return ALLOC_OK;
}

bool migrate_key(const struct view *view, uint64_t fingerprint)
{
    struct slot_ref old_ref = freeze(view->previous, fingerprint);
    if (!old_ref.slot)
        return true;

    enum alloc_result allocation = insert_frozen(view, old_ref);
    if (allocation == ALLOC_STALE)
        return false;
    if (slot_set_kind(&old_ref, SLOT_MOVED) && allocation == ALLOC_FULL)
        COUNT(view->block, evicted);
    return true;
}

/* Returns false if the slot has changed. */
static bool finish_slot(const struct view *view, struct slot_ref ref)
{
    if (tag_kind(ref.seen.tag) == SLOT_CLAIMED)
        return slot_clear(ref);
    if (tag_kind(ref.seen.tag) == SLOT_OCCUPIED && view->algorithm->is_copying &&
        view->algorithm->is_copying(&view->params, ref.seen.state))
        return was_settled(view->algorithm, view, ref);
    return true;
}

static bool needs_migration(uint64_t tag)
{
    return tag_kind(tag) != SLOT_EMPTY && tag_kind(tag) != SLOT_MOVED;
}

/* A key's groups are prefetched this many slots ahead, and its old slot twice as far ahead. */
#define LOOKAHEAD UINT64_C(8)

/* The slots are not visited in index order. In that order the keys of a crowded group would arrive
 * together, and each migration would leave the groups less even than before. */
bool migrate_all(const struct view *view)
{
    const struct table *old = &view->previous->table;
    struct walk current = walk_from(old, 0);
    struct walk groups_ahead = walk_from(old, LOOKAHEAD);
    struct walk slot_ahead = walk_from(old, 2 * LOOKAHEAD);

    for (uint64_t i = 0; i < current.count; i++) {
        __builtin_prefetch(&old->slots[walk_next(&slot_ahead)]);

        uint64_t tag = shared_load(&old->slots[walk_next(&groups_ahead)].tag);
        if (needs_migration(tag)) {
            table_prefetch(old, fingerprint_of(tag));
            table_prefetch(&view->table, fingerprint_of(tag));
        }

        tag = shared_load(&old->slots[walk_next(&current)].tag);
        if (needs_migration(tag) && !migrate_key(view, fingerprint_of(tag)))
            return false;
    }
    for (uint64_t index = 0; index < table_slot_count(&view->table); index++) {
        while (!finish_slot(view, table_slot_ref(&view->table, index))) /* (D) */
            continue;
    }
    return true;
}
