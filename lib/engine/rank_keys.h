/* Ranks the keys in the slots that a new key may use: which are live, and which to evict first. */
#pragma once

#include "engine/view.h"
#include "table/probe.h"

struct key_times {
    uint64_t now;
    uint64_t latest; /* later than `now` only where given times lag the clock */
    bool may_be_early;
};

struct ranking {
    slot_set live;
    unsigned least_used; /* among equals, the first to expire; only if every slot is taken */
};

static ALWAYS_INLINE bool key_is_live(const struct algorithm *algorithm, const struct view *view,
                                      struct slot_ref ref, struct key_times times)
{
    struct record record = view_record(view, ref);

    return algorithm->is_live(&view->params, record, times.now) ||
           (times.latest > times.now && algorithm->is_live(&view->params, record, times.latest));
}

static ALWAYS_INLINE struct usage live_key_usage(const struct algorithm *algorithm,
                                                 const struct view *view, struct slot_ref ref,
                                                 struct key_times times)
{
    struct record record = view_record(view, ref);
    bool is_newer =
        times.latest > times.now && !algorithm->is_live(&view->params, record, times.now);

    return algorithm->usage(&view->params, record, is_newer ? times.latest : times.now);
}

/* The records must be settled. */
static ALWAYS_INLINE struct ranking rank_by_usage(const struct algorithm *algorithm,
                                                  const struct view *view,
                                                  const struct probe *probe, struct key_times times)
{
    struct ranking ranking = {0};
    uint128 lowest = ~(uint128)0;

    for (slot_set left = probe_slots_of_kind(probe, SLOT_OCCUPIED); left;
         left = without_first(left))
        ranking.live |= (slot_set)key_is_live(algorithm, view, probe_first(probe, left), times)
                        << first_slot(left);
    if ((ranking.live | probe_slots_of_kind(probe, SLOT_CLAIMED)) != ALL_CANDIDATES)
        return ranking;

    for (slot_set left = ranking.live; left; left = without_first(left)) {
        struct slot_ref ref = probe_first(probe, left);
        struct usage usage = live_key_usage(algorithm, view, ref, times);
        bool is_last =
            algorithm->is_evicted_last && algorithm->is_evicted_last(view_record(view, ref));
        uint128 rank = (uint128)is_last << 127 | (uint128)usage.used << 64 | usage.reset_after_ns;

        ranking.least_used = rank < lowest ? first_slot(left) : ranking.least_used;
        lowest = rank < lowest ? rank : lowest;
    }
    return ranking;
}

/* The same without a branch, from the states alone. */
static ALWAYS_INLINE struct ranking rank_by_state(const struct probe *probe,
                                                  struct state_range live_states)
{
    struct ranking ranking = {0};
    uint64_t lowest = UINT64_MAX;

#pragma GCC unroll 16
    for (unsigned i = CANDIDATES; i-- > 0;) {
        uint64_t rank = probe->seen[i].state - live_states.first;

        ranking.live = 2 * ranking.live + (rank < live_states.count);
        ranking.least_used = rank <= lowest ? i : ranking.least_used;
        lowest = min_u64(lowest, rank);
    }
    return ranking;
}

static ALWAYS_INLINE struct ranking rank_keys(const struct algorithm *algorithm,
                                              const struct view *view, const struct probe *probe,
                                              struct key_times times)
{
    if (!algorithm->live_states ||
        unlikely(times.latest > times.now || probe_slots_of_kind(probe, SLOT_CLAIMED)))
        return rank_by_usage(algorithm, view, probe, times);

    struct ranking ranking = rank_by_state(probe, algorithm->live_states(&view->params, times.now));
    ranking.live &= probe_slots_of_kind(probe, SLOT_OCCUPIED);
    return ranking;
}
