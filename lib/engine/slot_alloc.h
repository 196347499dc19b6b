/* Allocates a slot for a key that is not in its table, evicting another key if that is allowed. It
 * is inline, so that a flood of new keys runs a copy that is compiled for its algorithm. */
#pragma once

#include "counters/counters.h"
#include "engine/rank_keys.h"
#include "engine/settle.h"
#include "table/insert.h"

/* The state of one call, kept across its retries. */
struct slot_alloc {
    uint64_t fingerprint;
    enum timing timing;
    uint64_t evict_below; /* a key whose usage is lower than this may be evicted */
    bool has_stolen;

    struct slot_ref ref;    /* with ALLOC_OK */
    bool evicts;            /* whether that slot holds a live key */
    uint64_t room_after_ns; /* with ALLOC_FULL */
};

enum alloc_result {
    ALLOC_OK,
    ALLOC_FULL,  /* every candidate slot holds a key that may not be evicted */
    ALLOC_RETRY, /* the table has changed: look for the key again */
    ALLOC_STALE, /* the view is no longer current */
};

static ALWAYS_INLINE bool all_were_settled(const struct algorithm *algorithm,
                                           const struct view *view, const struct probe *probe,
                                           slot_set occupied)
{
    for (; algorithm->is_settled && occupied; occupied = without_first(occupied)) {
        if (!was_settled(algorithm, view, probe_first(probe, occupied)))
            return false;
    }
    return true;
}

static ALWAYS_INLINE enum alloc_result pick(struct slot_alloc *alloc, struct slot_ref ref,
                                            bool evicts)
{
    alloc->ref = ref;
    alloc->evicts = evicts;
    return ALLOC_OK;
}

static ALWAYS_INLINE uint64_t first_expiry_ns(const struct algorithm *algorithm,
                                              const struct view *view, const struct probe *probe,
                                              slot_set live, struct key_times times)
{
    uint64_t first = UINT64_MAX;

    for (; live; live = without_first(live))
        first = min_u64(
            first, live_key_usage(algorithm, view, probe_first(probe, live), times).reset_after_ns);
    return first;
}

/* Keys that are ranked by state expire in that order. So a slightly early time selects the same key
 * to evict, and at worst counts an eviction for a key that has just expired. */
static ALWAYS_INLINE struct key_times read_times(const struct algorithm *algorithm,
                                                 const struct view *view,
                                                 const struct slot_alloc *alloc)
{
    const struct policy_clock *clock = &view->policy_clock;
    uint64_t now;

    if (algorithm->live_states && alloc->timing == BY_UNFENCED_CLOCK &&
        likely(alloc->evict_below == UINT64_MAX && policy_clock_unfenced(clock, &now)))
        return (struct key_times){now, now, true};
    now = policy_clock_read(clock, alloc->timing);
    return (struct key_times){now, alloc->timing == AS_GIVEN ? policy_clock_latest(clock) : now,
                              false};
}

/* Chooses a slot without claiming it. */
static ALWAYS_INLINE enum alloc_result slot_alloc_choose(const struct algorithm *algorithm,
                                                         const struct view *view,
                                                         struct slot_alloc *alloc)
{
    struct probe probe;

    probe_read(&probe, &view->table, alloc->fingerprint);
    if (unlikely(!view_is_current(view)))
        return ALLOC_STALE; /* migrate.c (B) */

    slot_set own = probe_slots_of_key(&probe, alloc->fingerprint);
    slot_set occupied = probe_slots_of_kind(&probe, SLOT_OCCUPIED);
    slot_set claimed = probe_slots_of_kind(&probe, SLOT_CLAIMED);
    if (unlikely(own & occupied))
        return ALLOC_RETRY;
    if (unlikely(own & claimed))
        return pick(alloc, probe_first(&probe, own & claimed), false);
    if (!all_were_settled(algorithm, view, &probe, occupied))
        return ALLOC_RETRY;

    struct key_times times = read_times(algorithm, view, alloc);
    struct ranking keys = rank_keys(algorithm, view, &probe, times);
    if ((keys.live | claimed) != ALL_CANDIDATES) {
        struct slot_ref ref = probe_first(&probe, best_free_slots(keys.live | claimed, occupied));
        bool may_be_live = times.may_be_early && tag_kind(ref.seen.tag) == SLOT_OCCUPIED &&
                           may_be_newer(algorithm, view, view_record(view, ref), times.now);

        return unlikely(may_be_live) ? ALLOC_RETRY : pick(alloc, ref, false);
    }

    /* Another key's claim may belong to a dead process, so it is stolen before a live key is
     * evicted. A call steals only once if it has a choice. Otherwise two keys could steal the last
     * slot from each other forever. */
    if (unlikely(claimed) && (!keys.live || !alloc->has_stolen))
        return pick(alloc, probe_first(&probe, claimed), false);

    struct slot_ref victim = probe_slot(&probe, keys.least_used);
    if (alloc->evict_below == UINT64_MAX ||
        live_key_usage(algorithm, view, victim, times).used < alloc->evict_below)
        return pick(alloc, victim, true);
    alloc->room_after_ns = first_expiry_ns(algorithm, view, &probe, keys.live, times);

    /* No CAS follows that would detect a torn or stale read, so validate it here. */
    return probe_is_unchanged(&probe) ? ALLOC_FULL : ALLOC_RETRY;
}

/* Chooses a slot, claims it and confirms the claim. */
static ALWAYS_INLINE enum alloc_result slot_alloc_claim(const struct algorithm *algorithm,
                                                        const struct view *view,
                                                        struct slot_alloc *alloc)
{
    enum alloc_result allocation = slot_alloc_choose(algorithm, view, alloc);
    if (unlikely(allocation != ALLOC_OK))
        return allocation;

    uint64_t tag = alloc->ref.seen.tag;
    if (likely(!tag_is(tag, alloc->fingerprint, SLOT_CLAIMED))) {
        if (unlikely(!table_claim(&view->table, alloc->fingerprint, &alloc->ref)))
            return ALLOC_RETRY;
        alloc->has_stolen |= tag_kind(tag) == SLOT_CLAIMED;
        if (alloc->evicts)
            COUNT(view->block, evicted);
    }
    if (unlikely(!table_confirm_claim(&view->table, alloc->fingerprint, alloc->ref)))
        return ALLOC_RETRY;
    return view_is_current(view) ? ALLOC_OK : ALLOC_STALE; /* migrate.c (B) */
}
