/* A policy's time, which comes from the clock or is given by its callers.
 *
 *   (A) A record is evaluated at a time that was read after the record, and its writer read the
 *       time before its CAS. So even a caller that was suspended never sees a record newer than its
 *       own time, and cannot refill a bucket, roll a window back or treat a live key as expired.
 *       The one exception is policy_clock_unfenced, which may be slightly early.
 *   (B) latest_given_ns only increases, and a caller raises it before writing a record. Every
 *       caller reads it, so (A) also holds for given times.
 *   (C) Before a record is written at a clock time, clock_bound_ns is raised past that time. It is
 *       therefore 0 only if no such record exists, and tells the next boot how far time had run. A
 *       given time may lag the clock; policy_clock_latest then bounds the time of any record.
 *
 * Each invariant needs a store before a CAS on one side, and two ordered loads on the other.
 * Release and acquire ordering is enough for that.
 */
#pragma once

#include "region/clock.h"

/* The source of the time at which a call is evaluated. */
enum timing {
    BY_CLOCK,
    BY_UNFENCED_CLOCK, /* the same, but a first attempt may read it early: attempt.h (C) */
    AS_GIVEN,
    AS_LATEST, /* the clock if it was ever used for a charge, otherwise the latest given time */
};

static inline enum timing with_fence(enum timing timing)
{
    return timing == BY_UNFENCED_CLOCK ? BY_CLOCK : timing;
}

struct policy_clock {
    struct policy_times *times;
    struct region_clock clock;
    bool is_named;
};

/* The mask keeps a corrupt time within the range that the algorithms expect. */
static inline uint64_t policy_clock_given(const struct policy_clock *policy_clock)
{
    return shared_load(&policy_clock->times->latest_given_ns) & INT64_MAX;
}

static inline uint64_t policy_clock_now(const struct policy_clock *policy_clock)
{
    uint64_t now = clock_now(&policy_clock->clock) & INT64_MAX;
    return max_u64(now, policy_clock_given(policy_clock));
}

/* Whether a time of the region's clock is also the policy's time. */
static ALWAYS_INLINE bool policy_clock_accepts(const struct policy_clock *policy_clock,
                                               uint64_t now)
{
    return likely(now <= INT64_MAX) &&
           likely(now >= shared_load(&policy_clock->times->latest_given_ns));
}

/* Returns false if the CPU counter cannot give the time directly. */
static ALWAYS_INLINE bool policy_clock_unfenced(const struct policy_clock *policy_clock,
                                                uint64_t *now)
{
    return clock_now_unfenced(&policy_clock->clock, now) &&
           policy_clock_accepts(policy_clock, *now);
}

/* No record that has been read so far is newer than this. */
static inline uint64_t policy_clock_latest(const struct policy_clock *policy_clock)
{
    return shared_load(&policy_clock->times->clock_bound_ns) ? policy_clock_now(policy_clock)
                                                             : policy_clock_given(policy_clock);
}

/* Like policy_clock_latest, but it writes nothing and may be slightly later. */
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

/* Call it before storing a record that was computed at `now`. It writes at most once a second. */
static inline void policy_clock_raise_bound(const struct policy_clock *policy_clock, uint64_t now)
{
    shared_word *bound = &policy_clock->times->clock_bound_ns;

    if (unlikely(now > shared_load(bound)) && now > policy_clock_given(policy_clock))
        shared_store_max(bound, now + NS_PER_SECOND); /* (C) */
}

/* Returns false for a negative time, or one that is over a second ahead of a named region. */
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
