/* A policy's time, which comes from the clock or from its callers.
 *
 *   (A) A record is judged at a time read after the record. Its writer read its own time before its
 *       swap, so a caller that was stopped for however long never meets a newer record than its
 *       time in hand. It cannot refill a bucket, roll a window back or take a live key for expired.
 *       policy_clock_unfenced alone falls a moment short of this.
 *   (B) latest_given_ns only rises, and a caller raises it before it writes a record. Everybody
 *       reads it, so (A) holds for given times too.
 *   (C) clock_bound_ns is raised before a record is written by the clock, to beyond that time. So
 *       it is 0 only if no record is, and it tells the next boot where time had got to. A given
 *       time may lag the clock, and policy_clock_latest then bounds what a record's time can be.
 *
 * Each needs a store before a swap on one side and two ordered loads on the other, which release
 * and acquire give.
 */
#pragma once

#include "region/clock.h"

/* Whose time a call is judged at. */
enum timing {
    BY_CLOCK,
    BY_UNFENCED_CLOCK, /* the clock's too, but a first attempt may read it early: held.h (C) */
    AS_GIVEN,
    AS_LATEST, /* the clock's if the policy has been charged by it, or else the latest given */
};

struct policy_clock {
    struct policy_times *times;
    struct region_clock clock;
    bool is_named;
};

/* The mask keeps a scribbled time within what the algorithms expect. */
static inline uint64_t policy_clock_given(const struct policy_clock *policy_clock)
{
    return shared_load(&policy_clock->times->latest_given_ns) & INT64_MAX;
}

static inline uint64_t policy_clock_now(const struct policy_clock *policy_clock)
{
    uint64_t now = clock_now(&policy_clock->clock) & INT64_MAX;
    return max_u64(now, policy_clock_given(policy_clock));
}

/* False unless the CPU's counter can tell the time at once. */
static ALWAYS_INLINE bool policy_clock_unfenced(const struct policy_clock *policy_clock,
                                                uint64_t *now)
{
    return clock_now_unfenced(&policy_clock->clock, now) && likely(*now <= INT64_MAX) &&
           likely(*now >= shared_load(&policy_clock->times->latest_given_ns));
}

/* No record that has been read so far is newer than this. */
static inline uint64_t policy_clock_latest(const struct policy_clock *policy_clock)
{
    return shared_load(&policy_clock->times->clock_bound_ns) ? policy_clock_now(policy_clock)
                                                             : policy_clock_given(policy_clock);
}

/* The same, or a little later, for a caller that must write nothing. */
static inline uint64_t policy_clock_ceiling(const struct policy_clock *policy_clock)
{
    bool has_used_clock = shared_load(&policy_clock->times->clock_bound_ns);
    return max_u64(has_used_clock ? clock_ceiling(&policy_clock->clock) & INT64_MAX : 0,
                   policy_clock_given(policy_clock));
}

static inline uint64_t policy_clock_read(const struct policy_clock *policy_clock,
                                         enum timing timing)
{
    if (timing == AS_LATEST)
        return policy_clock_latest(policy_clock);
    return timing == AS_GIVEN ? policy_clock_given(policy_clock) : policy_clock_now(policy_clock);
}

/* Call it before storing a record made at `now`. It writes at most once a second. */
static inline void policy_clock_raise_bound(const struct policy_clock *policy_clock, uint64_t now)
{
    shared_word *bound = &policy_clock->times->clock_bound_ns;

    if (unlikely(now > shared_load(bound)) && now > policy_clock_given(policy_clock))
        shared_store_max(bound, now + NS_PER_SECOND); /* (C) */
}

/* False if the time is not one that a caller may give. */
static inline bool policy_clock_set_given(const struct policy_clock *policy_clock, int64_t now_ns)
{
    shared_word *latest = &policy_clock->times->latest_given_ns;
    uint64_t given = (uint64_t)now_ns;

    if (now_ns < 0)
        return false;
    if (given <= shared_load(latest))
        return true;
    if (policy_clock->is_named && given > clock_now(&policy_clock->clock) + NS_PER_SECOND)
        return false;
    shared_store_max(latest, given);
    return true;
}

/* Neither time is ever set more than a second ahead of a named region's clock. */
static inline bool policy_clock_is_consistent(const struct policy_clock *policy_clock)
{
    uint64_t furthest = max_u64(shared_load(&policy_clock->times->latest_given_ns),
                                shared_load(&policy_clock->times->clock_bound_ns));

    return furthest <= (policy_clock->is_named ? clock_ceiling(&policy_clock->clock) + NS_PER_SECOND
                                               : INT64_MAX);
}
