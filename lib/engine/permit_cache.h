/* A shared cache of permit lists, so that a key with many permits is not scanned on every call.
 *
 *   (A) A line is valid only if its checksum matches its words, the slot, and the entry that
 *       the slot's state has written. Those identify one version of one array.
 *   (B) A line is stored only after the CAS, or the second read of the slot, has validated the
 *       reads that it came from.
 *
 * So writers may race, stop or die, in any memory order, and release 1.0 may ignore the cache. Each
 * of those only causes a scan.
 */
#pragma once

#include "algorithm/permit_lists.h"
#include "engine/view.h"

#ifdef RATEMAP_SCHEDULED
extern uint64_t permit_cache_min_extent;
#else
/* A shorter array is scanned faster than a line is read and written. */
static const uint64_t permit_cache_min_extent = 48;
#endif

enum { PERMIT_LISTS_WORDS = sizeof(struct permit_lists) / sizeof(uint64_t) };

static_assert(PERMIT_LISTS_WORDS <= COUNT_OF((struct permit_cache_line){0}.words),
              "the lists do not fit in a line");

/* One call's copy of a line. */
struct cached_permits {
    struct permit_cache_line *line;
    struct permit_summary summary;
    uint64_t version; /* a hash of what identifies the array: (A) */
    bool is_changed;
    union {
        struct permit_lists lists;
        uint64_t words[PERMIT_LISTS_WORDS];
    };
};

static ALWAYS_INLINE bool permit_cache_applies(const struct view *view, uint64_t state,
                                               enum action action)
{
    return (is_check_or_peek(action) || action == ACTION_RELEASE || action == ACTION_RENEW) &&
           permit_state_unpack(&view->params, state).extent >= permit_cache_min_extent;
}

/* The index is beyond the array after a migration. */
static inline struct pair written_entry(struct permits_at array, uint64_t index)
{
    return pair_load(
        permit_array_at(array.cells, min_u64(index, permit_array_length(array.params) - 1)));
}

/* The amount is left out, because a release of the last entry does not write it. */
static inline uint64_t array_version(const struct params *params, struct pair slot,
                                     struct permit_entry written)
{
    const uint64_t words[] = {params->salt + slot.tag, slot.state, written.id, written.expiry_us};
    return hash_checksum(words, sizeof words);
}

static inline uint64_t line_checksum(const struct cached_permits *cached)
{
    return hash_checksum(cached->words, sizeof cached->words) ^ cached->version;
}

/* Returns the summary in `cached`, or NULL if there is none. After a miss it scans the array, but
 * only for a call that may acquire a permit. `ref` is settled. */
static inline const struct permit_summary *permit_cache_load(struct cached_permits *cached,
                                                             const struct view *view,
                                                             struct slot_ref ref, uint64_t now,
                                                             bool may_acquire)
{
    struct permits_at array = permits_at(&view->params, view_record(view, ref), now);
    uint64_t written = permit_state_unpack(array.params, ref.seen.state).index;

    cached->line = &view->block->permit_cache[(ref.seen.tag >> 8) % PERMIT_CACHE_LINES];
    cached->version =
        array_version(array.params, ref.seen, entry_unpack(written_entry(array, written)));
#pragma GCC unroll 16
    for (size_t i = 0; i < PERMIT_LISTS_WORDS; i++)
        cached->words[i] = shared_load(&cached->line->words[i]);
    cached->is_changed =
        shared_load(&cached->line->checksum) != line_checksum(cached) /* (A) */ ||
        !permit_lists_are_usable(&cached->lists, now) ||
        !permit_lists_summarize(&cached->lists, array, UINT64_MAX, &cached->summary);
    if (!may_acquire)
        return cached->is_changed ? NULL : &cached->summary;

    if (unlikely(cached->is_changed)) {
        permit_lists_scan(&cached->lists, array);
        if (!permit_lists_summarize(&cached->lists, array, UINT64_MAX, &cached->summary))
            return NULL;
    }
    permit_lists_find_room(&cached->lists, array, &cached->summary);
    return &cached->summary;
}

/* Applies the write that `state` describes, and returns the same. */
static inline const struct permit_summary *permit_cache_advance(struct cached_permits *cached,
                                                                const struct view *view,
                                                                struct slot_ref ref, uint64_t now,
                                                                uint64_t state)
{
    struct permits_at array = permits_at(&view->params, view_record(view, ref), now);
    struct permit_state write = permit_state_unpack(array.params, state);
    struct pair old = written_entry(array, write.index);
    struct permit_entry entry = entry_after_write(array.params, state, old, now);

    cached->version = array_version(array.params, (struct pair){ref.seen.tag, state}, entry);
    cached->is_changed = true;
    return permit_lists_apply(&cached->lists, write, entry_unpack(old), entry) &&
                   permit_lists_summarize(&cached->lists, array, write.index, &cached->summary)
               ? &cached->summary
               : NULL;
}

static inline void permit_cache_store(const struct cached_permits *cached)
{
    if (!cached->is_changed)
        return;
#pragma GCC unroll 16
    for (size_t i = 0; i < PERMIT_LISTS_WORDS; i++)
        shared_store_relaxed(&cached->line->words[i], cached->words[i]);
    shared_store_relaxed(&cached->line->checksum, line_checksum(cached));
}
