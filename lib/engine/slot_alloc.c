#include "engine/slot_alloc.h"

#include "counters/counters.h"
#include "engine/settle.h"
#include "table/insert.h"

struct times {
    uint64_t now;
    uint64_t latest; /* later than `now` only where given times lag the clock */
};

static bool is_occupied(const struct slot_ref *ref)
{
    return tag_kind(ref->seen.tag) == SLOT_OCCUPIED;
}

static bool all_were_settled(const struct probe *probe, const struct view *view)
{
    for (int i = 0; view->algorithm->is_settled && i < CANDIDATES; i++) {
        if (is_occupied(&probe->places[i]) && !was_settled(view->algorithm, view, probe->places[i]))
            return false;
    }
    return true;
}

static void mark_live(struct probe *probe, const struct view *view, struct times times)
{
    for (int i = 0; i < CANDIDATES; i++) {
        struct record record = view_record(view, probe->places[i]);
        probe->live[i] = is_occupied(&probe->places[i]) &&
                         (view->algorithm->is_live(&view->params, record, times.now) ||
                          (times.latest > times.now &&
                           view->algorithm->is_live(&view->params, record, times.latest)));
    }
}

static struct usage live_usage(const struct view *view, struct slot_ref ref, struct times times)
{
    struct record record = view_record(view, ref);
    bool is_live_now = view->algorithm->is_live(&view->params, record, times.now);
    return view->algorithm->usage(&view->params, record, is_live_now ? times.now : times.latest);
}

struct live_keys {
    /* The key with the lowest usage, and among those the first to expire. NULL if none is live. */
    const struct slot_ref *least_used;
    struct usage least;
    uint64_t first_expiry_ns;
};

static struct live_keys compare_live_keys(const struct probe *probe, const struct view *view,
                                          struct times times)
{
    struct live_keys found = {NULL, {UINT64_MAX, UINT64_MAX, 0}, UINT64_MAX};

    for (int i = 0; i < CANDIDATES; i++) {
        if (!probe->live[i])
            continue;

        struct usage usage = live_usage(view, probe->places[i], times);
        found.first_expiry_ns = min_u64(found.first_expiry_ns, usage.reset_after_ns);
        if (usage.used < found.least.used ||
            (usage.used == found.least.used && usage.reset_after_ns < found.least.reset_after_ns)) {
            found.least_used = &probe->places[i];
            found.least = usage;
        }
    }
    return found;
}

static enum alloc_result pick(struct slot_alloc *alloc, const struct slot_ref *ref, bool evicts)
{
    alloc->ref = *ref;
    alloc->evicts = evicts;
    return ALLOC_OK;
}

/* Another key's claim may belong to a dead process, so it is stolen before a live key is evicted.
 * A call steals only once if it has a choice. Otherwise two keys could steal the last slot from
 * each other forever. */
static enum alloc_result pick_in_full_groups(struct slot_alloc *alloc, const struct probe *probe,
                                             const struct view *view, struct times times)
{
    struct live_keys live = compare_live_keys(probe, view, times);
    const struct slot_ref *claim = probe_find_any_claim(probe);

    if (!live.least_used || (claim && !alloc->has_stolen))
        return pick(alloc, claim, false);
    if (live.least.used < alloc->evict_below)
        return pick(alloc, live.least_used, true);
    alloc->room_after_ns = live.first_expiry_ns;

    /* No CAS follows that would detect a torn or stale read, so validate it here. */
    return probe_is_unchanged(probe) ? ALLOC_FULL : ALLOC_RETRY;
}

enum alloc_result slot_alloc_choose(struct slot_alloc *alloc, const struct view *view)
{
    struct probe probe;

    probe_read(&probe, &view->table, alloc->fingerprint);
    if (!view_is_current(view))
        return ALLOC_STALE; /* migrate.c (B) */
    if (probe_find(&probe, alloc->fingerprint, SLOT_OCCUPIED))
        return ALLOC_RETRY;

    const struct slot_ref *duplicate = probe_find(&probe, alloc->fingerprint, SLOT_CLAIMED);
    if (duplicate)
        return pick(alloc, duplicate, false);
    if (!all_were_settled(&probe, view))
        return ALLOC_RETRY;

    struct times times = {.now = policy_clock_read(&view->policy_clock, alloc->timing)};
    times.latest = alloc->timing == AS_GIVEN ? policy_clock_latest(&view->policy_clock) : times.now;
    mark_live(&probe, view, times);

    const struct slot_ref *free_slot = probe_choose_free(&probe);
    return free_slot ? pick(alloc, free_slot, false)
                     : pick_in_full_groups(alloc, &probe, view, times);
}

enum alloc_result slot_alloc_claim(struct slot_alloc *alloc, const struct view *view)
{
    enum alloc_result allocation = slot_alloc_choose(alloc, view);
    if (allocation != ALLOC_OK)
        return allocation;

    uint64_t tag = alloc->ref.seen.tag;
    if (!tag_is(tag, alloc->fingerprint, SLOT_CLAIMED)) {
        if (!table_claim(&view->table, alloc->fingerprint, &alloc->ref))
            return ALLOC_RETRY;
        alloc->has_stolen |= tag_kind(tag) == SLOT_CLAIMED;
        if (alloc->evicts)
            shared_increment(&counters_for_cpu(view->block)->evicted);
    }
    if (!table_confirm_claim(&view->table, alloc->fingerprint, alloc->ref))
        return ALLOC_RETRY;
    return view_is_current(view) ? ALLOC_OK : ALLOC_STALE; /* migrate.c (B) */
}
