/* A key's permit summary in a form that can be updated for one write, without a scan of the array.
 *
 * It has two short lists: the oldest permits, and the lowest free entries. The array is scanned
 * again only when one of them runs out. engine/permit_cache.h shares the lists between calls.
 */
#pragma once

#include <string.h>

#include "algorithm/concurrency.h"

/* The scheduler's arrays are tiny, and each word multiplies its schedules. */
#ifdef RATEMAP_SCHEDULED
enum { OLDEST_LISTED = 2, FREE_LISTED = 2 };
#else
enum { OLDEST_LISTED = 28, FREE_LISTED = 16 };
#endif

/* This is stored in regions. Both lists hold indexes of entries, and are used from the end. */
struct permit_lists {
    uint64_t valid_from_us;  /* the latest expiry that has been taken off `held` */
    uint64_t cutoff_us;      /* no permit that is missing from `oldest` expires before this */
    uint64_t last_expiry_us; /* only an upper bound if `is_last_gone` */
    uint32_t held;
    uint8_t oldest_count;
    uint8_t free_count;
    uint16_t is_last_gone;
    uint16_t oldest[OLDEST_LISTED]; /* may also have entries that were written after the scan */
    uint16_t free[FREE_LISTED];     /* descending; no free entry below the first is missing */
};

/* A settled array at one time. */
struct permits_at {
    const struct params *params;
    shared_word *cells;
    uint64_t extent;
    uint64_t now;
};

static inline struct permits_at permits_at(const struct params *params, struct record record,
                                           uint64_t now)
{
    return (struct permits_at){params, record.cells,
                               permit_state_unpack(params, record.state).extent, now};
}

static inline struct permit_entry entry_at(struct permits_at array, uint64_t index)
{
    return index < array.extent ? entry_unpack(pair_load(permit_array_at(array.cells, index)))
                                : (struct permit_entry){0};
}

static inline bool permit_lists_are_usable(const struct permit_lists *lists, uint64_t now)
{
    return lists->valid_from_us <= now / NS_PER_US && lists->oldest_count <= OLDEST_LISTED &&
           lists->free_count > 0 && lists->free_count <= FREE_LISTED;
}

static inline void list_as_free(struct permit_lists *lists, uint16_t index)
{
    size_t at = lists->free_count;

    if (at == 0 || index > lists->free[0])
        return;
    if (at == FREE_LISTED) {
        memmove(lists->free, lists->free + 1, sizeof lists->free - sizeof *lists->free);
        at--;
    }
    lists->free_count = (uint8_t)(at + 1);
    for (; at > 0 && lists->free[at - 1] < index; at--)
        lists->free[at] = lists->free[at - 1];
    lists->free[at] = index;
}

/* The oldest permits that a scan has seen so far, in order of expiry. */
struct oldest_permits {
    size_t count;
    struct {
        uint64_t expiry_us;
        uint16_t index;
    } list[OLDEST_LISTED];
};

/* Returns the expiry that another permit must be below to be listed. */
static inline uint64_t list_as_oldest(struct oldest_permits *oldest, uint16_t index,
                                      uint64_t expiry_us)
{
    size_t at = oldest->count < OLDEST_LISTED ? oldest->count++ : OLDEST_LISTED - 1;

    for (; at > 0 && oldest->list[at - 1].expiry_us > expiry_us; at--)
        oldest->list[at] = oldest->list[at - 1];
    oldest->list[at].expiry_us = expiry_us;
    oldest->list[at].index = index;
    return oldest->count < OLDEST_LISTED ? UINT64_MAX : oldest->list[OLDEST_LISTED - 1].expiry_us;
}

static inline void permit_lists_scan(struct permit_lists *lists, struct permits_at array)
{
    struct oldest_permits oldest;
    uint64_t held = 0, last_us = 0, cutoff_us = UINT64_MAX;
    size_t unlisted = FREE_LISTED;

    *lists = (struct permit_lists){.free_count = FREE_LISTED};
    oldest.count = 0;
    for (uint64_t index = 0; index < array.extent; index++) {
        struct permit_entry entry = entry_at(array, index);

        if (unlikely(!entry_is_held(entry, array.now))) {
            if (entry.amount > 0)
                lists->valid_from_us = max_u64(lists->valid_from_us, entry.expiry_us);
            if (unlisted > 0)
                lists->free[--unlisted] = (uint16_t)index;
            continue;
        }
        held += entry.amount;
        last_us = max_u64(last_us, entry.expiry_us);
        if (unlikely(entry.expiry_us < cutoff_us))
            cutoff_us = list_as_oldest(&oldest, (uint16_t)index, entry.expiry_us);
    }
    for (uint64_t index = array.extent; unlisted > 0; index++)
        lists->free[--unlisted] = (uint16_t)index;
    while (oldest.count > 0)
        lists->oldest[lists->oldest_count++] = oldest.list[--oldest.count].index;
    lists->cutoff_us = min_u64(cutoff_us, last_us);
    lists->last_expiry_us = last_us;
    lists->held = (uint32_t)held;
}

/* Sets what a decision needs, after dropping the listed permits that have expired or been written.
 * `written` is about to be written too. Returns false if the list of the oldest has run out. */
static inline bool permit_lists_summarize(struct permit_lists *lists, struct permits_at array,
                                          uint64_t written, struct permit_summary *summary)
{
    for (; lists->oldest_count > 0; lists->oldest_count--) {
        uint16_t index = lists->oldest[lists->oldest_count - 1];
        struct permit_entry entry = entry_at(array, index);

        if (index == written || entry.amount == 0 || entry.expiry_us > lists->cutoff_us)
            continue;
        if (likely(entry_is_held(entry, array.now))) {
            summary->held = lists->held;
            summary->first_expiry_us = entry.expiry_us;
            summary->last_expiry_us = lists->is_last_gone ? 0 : lists->last_expiry_us;
            return true;
        }
        lists->held -= (uint32_t)entry.amount;
        lists->valid_from_us = entry.expiry_us;
        list_as_free(lists, index);
    }
    return false;
}

/* Sets what a new permit needs. */
static inline void permit_lists_find_room(const struct permit_lists *lists, struct permits_at array,
                                          struct permit_summary *summary)
{
    summary->extent = array.extent;
    while (summary->extent > 0 && !entry_is_held(entry_at(array, summary->extent - 1), array.now))
        summary->extent--;
    summary->first_free = min_u64(lists->free[lists->free_count - 1], array.params->capacity);
}

/* Applies an acquisition of the first free entry, a renewal or a whole release. Returns false if
 * the lists cannot describe the result. */
static inline bool permit_lists_apply(struct permit_lists *lists, struct permit_state write,
                                      struct permit_entry old, struct permit_entry entry)
{
    if (write.write == WRITE_ACQUIRE) {
        lists->free_count--;
    } else {
        lists->held -= (uint32_t)old.amount;
        lists->is_last_gone |= old.expiry_us == lists->last_expiry_us;
    }
    if (write.write == WRITE_SHRINK) {
        list_as_free(lists, (uint16_t)write.index);
        return true;
    }
    lists->held += (uint32_t)entry.amount;
    lists->is_last_gone &= entry.expiry_us < lists->last_expiry_us;
    lists->last_expiry_us = max_u64(lists->last_expiry_us, entry.expiry_us);

    /* A listed entry that has been written again is recognized by its later expiry. */
    return entry.expiry_us > lists->cutoff_us;
}
