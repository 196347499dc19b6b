/* Leader election among a region's syncers. The heartbeat also says whether Redis is reachable.
 *
 *   (A) A term begins with one CAS of the leadership pair, and each heartbeat is another. So a
 *       replaced leader finds out at its next heartbeat and cannot overwrite its successor's. A
 *       file lock would not work, because a stopped syncer or a forked child would keep it.
 *   (B) A check that times out suspects the leader, unless there was a heartbeat in the second half
 *       of its wait. No check waits again until the next heartbeat.
 *   (C) The leader sets `is_asleep` and then sleeps only if `wakeups` is unchanged. A waker raises
 *       `wakeups` and then reads `is_asleep`. Both are sequentially consistent, or each could miss
 *       the other. A waker that dies halfway delays only its own request.
 *   (D) A leader that was replaced while it was stopped may clear its successor's `is_asleep`. So
 *       when it resigns, it wakes the successor whatever that flag says.
 *   (E) Between a leader's resignation and its successor's CAS, checks post their requests if a
 *       standby has a fresh heartbeat, so a graceful stop causes no fallback. That heartbeat is
 * only a hint and needs no ordering. If its standby is gone, a check times out, and (B) applies. */
#pragma once

#include "base/futex.h"
#include "region/format.h"

#define HEARTBEAT_INTERVAL_NS (100 * NS_PER_MS)
#define HEARTBEAT_TIMEOUT_NS  (400 * NS_PER_MS)

/* Stored in the low bits of the heartbeat's time. A heartbeat of 0 means that there is no
 * leader. */
enum link {
    LINK_DOWN = 0,
    LINK_UNSURE = 1, /* still connecting, or up for only some keys */
    LINK_UP = 2,
    LINK_MASK = 3,
};

/* The heartbeat may be slightly later than `now` if the caller read the clock first. */
static inline bool heartbeat_is_fresh(uint64_t heartbeat, uint64_t now)
{
    return heartbeat != 0 && now - heartbeat + HEARTBEAT_TIMEOUT_NS < 2 * HEARTBEAT_TIMEOUT_NS;
}

static inline bool leader_is_alive(const struct leader_state *leader_state, uint64_t now)
{
    return heartbeat_is_fresh(shared_load(&leader_state->leadership.state), now);
}

static inline bool leader_holds_term(const struct leader_state *leader_state, uint64_t term)
{
    return shared_load(&leader_state->leadership.tag) == term;
}

static inline bool leader_is_suspected(const struct leader_state *leader_state, uint64_t heartbeat)
{
    return shared_load(&leader_state->suspected_ns) - heartbeat < HEARTBEAT_TIMEOUT_NS;
}

static inline bool heartbeat_is_trusted(const struct leader_state *leader_state, uint64_t heartbeat,
                                        uint64_t now)
{
    return heartbeat_is_fresh(heartbeat, now) && !leader_is_suspected(leader_state, heartbeat);
}

static inline void standby_heartbeat(struct leader_state *leader_state, uint64_t now)
{
    shared_store(&leader_state->standby_ns, now);
}

static inline bool standby_is_alive(const struct leader_state *leader_state, uint64_t now)
{
    return heartbeat_is_trusted(leader_state, shared_load(&leader_state->standby_ns), now);
}

static inline enum link leader_link(const struct leader_state *leader_state, uint64_t now)
{
    uint64_t heartbeat = shared_load(&leader_state->leadership.state);

    if (heartbeat_is_trusted(leader_state, heartbeat, now))
        return (enum link)(heartbeat & LINK_MASK);
    return heartbeat == 0 && standby_is_alive(leader_state, now) ? LINK_UNSURE /* (E) */
                                                                 : LINK_DOWN;
}

/* Whether the leader is alive and has Redis, even if it is too busy to answer in time. */
static inline bool leader_has_redis(const struct leader_state *leader_state, uint64_t now)
{
    uint64_t heartbeat = shared_load(&leader_state->leadership.state);
    return heartbeat_is_fresh(heartbeat, now) && (heartbeat & LINK_MASK) == LINK_UP;
}

static inline void leader_wake(struct leader_state *leader_state)
{
    shared_increment(&leader_state->wakeups);
    if (shared_load(&leader_state->is_asleep)) /* (C) */
        futex_wake(&leader_state->wakeups);
}

static inline void leader_suspect(struct leader_state *leader_state, uint64_t now)
{
    shared_store(&leader_state->suspected_ns, now); /* (B) */
    leader_wake(leader_state);
}

/* Makes every syncer recheck the leadership and the policies. */
static inline void leader_wake_standbys(struct leader_state *leader_state)
{
    shared_increment(&leader_state->standby_wakeups);
    futex_wake(&leader_state->standby_wakeups);
    leader_wake(leader_state);
}

/* The caller must have read `wakeups` before it last looked for work. */
static inline void leader_sleep(struct leader_state *leader_state, uint64_t wakeups,
                                uint64_t timeout_ns)
{
    shared_store(&leader_state->is_asleep, 1);
    futex_wait(&leader_state->wakeups, wakeups, timeout_ns); /* (C) */
    shared_store(&leader_state->is_asleep, 0);
}

/* In the next three functions, `leadership` is the caller's copy. Its tag is the term. */

static inline bool leader_try_acquire(struct leader_state *leader_state, struct pair *leadership,
                                      uint64_t now)
{
    struct pair seen = pair_load(&leader_state->leadership);

    *leadership = (struct pair){seen.tag + 1, (now & ~(uint64_t)LINK_MASK) | LINK_UNSURE};
    return !heartbeat_is_fresh(seen.state, now) &&
           cas128(&leader_state->leadership, seen, *leadership); /* (A) */
}

/* False if another syncer has become leader. */
static inline bool leader_heartbeat(struct leader_state *leader_state, struct pair *leadership,
                                    enum link link, uint64_t now)
{
    struct pair last = *leadership;

    leadership->state = (now & ~(uint64_t)LINK_MASK) | link;
    return cas128(&leader_state->leadership, last, *leadership); /* (A) */
}

/* Do not wake the standbys after a failure, or failing syncers would take turns in a busy loop. */
static inline void leader_resign(struct leader_state *leader_state, struct pair leadership,
                                 bool wake_standbys)
{
    if (!cas128(&leader_state->leadership, leadership, (struct pair){leadership.tag, 0})) {
        shared_increment(&leader_state->wakeups);
        futex_wake(&leader_state->wakeups); /* (D) */
    } else if (wake_standbys) {
        leader_wake_standbys(leader_state);
    }
}
