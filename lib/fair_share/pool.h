/* The permits of a fair share in flight: one permit array for all keys, with each permit's key.
 *
 * It follows algorithm/permit_array.h, with the area's `total` as the slot. So one CAS decides for
 * the total and for the key's share together. The slot's tag has the key of the pending write.
 *
 *   (A) A permit's key is written before its entry, by a CAS under the rules (B) and (C) of the
 *       array, and with the same memory order. So in a settled array every permit has its own key.
 *
 * The array has the same size under every limit, so a change of limit migrates nothing.
 */
#pragma once

#include "engine/view.h"

/* The pool at one time. */
struct pool {
    struct fair_share_area *area;
    struct params params;
    struct slot_ref ref;
    struct record record;
    uint64_t now;
};

struct pool_permit {
    uint64_t index;
    uint64_t fingerprint;
    struct permit_entry entry;
};

static ALWAYS_INLINE void pool_init(struct pool *pool, const struct view *view)
{
    pool->area = view->fair.area;
    pool->params.capacity = FAIR_PERMITS_MAX;
    pool->params.window_ns = view->params.window_ns;
    pool->params.salt = policy_id(view->salt);
    permit_array_set_cells(&pool->params, (uint64_t)POOL_ENTRIES * WORDS_PER_ENTRY);
    pool->ref.slot = &pool->area->total;
    pool->record = (struct record){.cells = &pool->area->permits->tag};
}

static ALWAYS_INLINE void pool_settle(const struct pool *pool, struct pair seen, uint64_t now)
{
    struct permit_state fields = permit_state_unpack(&pool->params, seen.state);

    if (fields.write == WRITE_ACQUIRE && fields.index < fields.extent) {
        struct shared_pair *key = &pool->area->permit_keys[fields.index];
        struct pair old = pair_load(key);

        if ((old.tag != seen.tag || old.state != seen.state) &&
            pair_is_unchanged(pool->ref.slot, seen))
            cas128(key, old, seen); /* (A) */
    }
    permit_array_settle(&pool->params, pool->ref.slot, seen, pool->record.cells, now);
}

/* Reads a settled state. The caller then reads the time. Nothing copies a pool, so only corruption
 * can make it look unsettled for that reason. */
static ALWAYS_INLINE void pool_load(struct pool *pool, const struct view *view)
{
    for (;;) {
        pool->ref.seen = pair_load(pool->ref.slot);
        pool->record.state = pool->ref.seen.state;
        if (likely(permit_array_is_settled(&pool->params, pool->record)))
            return;
        if (permit_array_is_copying(&pool->params, pool->record.state))
            cas128(pool->ref.slot, pool->ref.seen, (struct pair){0, 0});
        else
            pool_settle(pool, pool->ref.seen, policy_clock_latest(&view->policy_clock));
    }
}

/* Advances `at`, which starts at 0, to the next permit that is held. Returns false at the end. */
static ALWAYS_INLINE bool pool_next(const struct pool *pool, uint64_t *at,
                                    struct pool_permit *permit)
{
    uint64_t extent = permit_state_unpack(&pool->params, pool->record.state).extent;

    while (*at < extent) {
        permit->index = (*at)++;
        permit->entry = entry_unpack(pair_load(&pool->area->permits[permit->index]));
        if (entry_is_held(permit->entry, pool->now)) {
            permit->fingerprint =
                fingerprint_of(shared_load(&pool->area->permit_keys[permit->index].tag));
            return true;
        }
    }
    return false;
}

/* Returns false if the pool has changed. The tag's low byte makes a repeated value less likely. */
static ALWAYS_INLINE bool pool_commit(const struct pool *pool, const struct view *view,
                                      uint64_t fingerprint, uint64_t state)
{
    struct pair stored = {fingerprint | (uint8_t)pool->now, state};

    policy_clock_raise_bound(&view->policy_clock, pool->now);
    if (unlikely(!cas128(pool->ref.slot, pool->ref.seen, stored)))
        return false;
    pool_settle(pool, stored, pool->now);
    return true;
}
