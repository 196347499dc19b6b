/* A policy's time, which comes from the clock or from its callers.
 *
 *   (A) A record is judged at a time read after the record. Its writer read its own time before its
 *       swap, so a caller that was stopped for however long never meets a newer record than its
 *       time in hand. It cannot refill a bucket, roll a window back or take a live key for expired.
 *       timeline_glance alone falls a moment short of this.
 *   (B) latest_given_ns only rises, and a caller raises it before it writes a record. Everybody
 *       reads it, so (A) holds for given times too.
 *   (C) clock_bound_ns is raised before a record is written by the clock, to beyond that time. So
 *       it is 0 only if no record is, and it tells the next boot where time had got to. A given
 *       time may lag the clock, and timeline_latest then bounds what a record's time can be.
 *
 * Each needs a store before a swap on one side and two ordered loads on the other, which release
 * and acquire give.
 */
#pragma once

#include "region/clock.h"

/* Whose time a call is judged at. */
enum timing {
    BY_CLOCK,
    BY_GLANCE, /* the clock's too, but a first attempt may read it early: held.h (C) */
    AS_GIVEN,
    AS_LATEST, /* the clock's if the policy has been charged by it, or else the latest given */
};

struct timeline {
    struct policy_times *times;
    struct region_clock clock;
    bool is_named;
};

/* The mask keeps a scribbled time within what the algorithms expect. */
static inline uint64_t timeline_given(const struct timeline *timeline)
{
    return shared_load(&timeline->times->latest_given_ns) & INT64_MAX;
}

static inline uint64_t timeline_by_clock(const struct timeline *timeline)
{
    uint64_t now = clock_now(&timeline->clock) & INT64_MAX;
    return max_u64(now, timeline_given(timeline));
}

/* False unless the CPU's counter can tell the time at once. */
static ALWAYS_INLINE bool timeline_glance(const struct timeline *timeline, uint64_t *now)
{
    return clock_glance(&timeline->clock, now) && likely(*now <= INT64_MAX) &&
           likely(*now >= shared_load(&timeline->times->latest_given_ns));
}

/* No record that has been read so far is newer than this. */
static inline uint64_t timeline_latest(const struct timeline *timeline)
{
    return shared_load(&timeline->times->clock_bound_ns) ? timeline_by_clock(timeline)
                                                         : timeline_given(timeline);
}

/* The same, or a little later, for a caller that must write nothing. */
static inline uint64_t timeline_ceiling(const struct timeline *timeline)
{
    bool has_used_clock = shared_load(&timeline->times->clock_bound_ns);
    return max_u64(has_used_clock ? clock_ceiling(&timeline->clock) & INT64_MAX : 0,
                   timeline_given(timeline));
}

static inline uint64_t timeline_read(const struct timeline *timeline, enum timing timing)
{
    if (timing == AS_LATEST)
        return timeline_latest(timeline);
    return timing == AS_GIVEN ? timeline_given(timeline) : timeline_by_clock(timeline);
}

/* Call it before storing a record made at `now`. It writes at most once a second. */
static inline void timeline_cover(const struct timeline *timeline, uint64_t now)
{
    shared_word *bound = &timeline->times->clock_bound_ns;

    if (unlikely(now > shared_load(bound)) && now > timeline_given(timeline))
        shared_raise(bound, now + NS_PER_SECOND); /* (C) */
}

/* False if the time is not one that a caller may give. */
static inline bool timeline_give(const struct timeline *timeline, int64_t now_ns)
{
    shared_word *latest = &timeline->times->latest_given_ns;
    uint64_t given = (uint64_t)now_ns;

    if (now_ns < 0)
        return false;
    if (given <= shared_load(latest))
        return true;
    if (timeline->is_named && given > clock_now(&timeline->clock) + NS_PER_SECOND)
        return false;
    shared_raise(latest, given);
    return true;
}

/* Neither time is ever set more than a second ahead of a named region's clock. */
static inline bool timeline_is_sound(const struct timeline *timeline)
{
    uint64_t furthest = max_u64(shared_load(&timeline->times->latest_given_ns),
                                shared_load(&timeline->times->clock_bound_ns));

    return furthest <=
           (timeline->is_named ? clock_ceiling(&timeline->clock) + NS_PER_SECOND : INT64_MAX);
}
