/* Which syncer is at work, and whether Redis can be reached through it.
 *
 *   (A) A term begins with one swap of the leadership, and its holder beats by swapping it again.
 * So a syncer that has been replaced finds out at its next beat, and cannot speak for the new one.
 *       A file lock would not do: a stopped syncer would keep it, and so would a forked child.
 *   (B) A check whose wait has run out doubts the syncer, and nobody waits again until its next
 *       beat.
 *   (C) A syncer says that it is asleep and then sleeps only if `rings` is unchanged; a ringer
 *       raises that and then looks. Both are sequentially consistent, or each could miss the other.
 *       A ringer that dies half way delays only its own request.
 */
#pragma once

#include "base/futex.h"
#include "region/format.h"

#define HEARTBEAT_INTERVAL_NS (100 * NS_PER_MS)
#define HEARTBEAT_TIMEOUT_NS  (400 * NS_PER_MS)

/* Stored as the low bits of a beat's time. A beat of 0 means that the leadership is vacant. */
enum link {
    LINK_DOWN = 0,
    LINK_UNSURE = 1, /* being made, or up for some keys */
    LINK_UP = 2,
    LINK_MASK = 3,
};

/* A beat may be a little later than `now`, if that was read first. */
static inline bool heartbeat_is_fresh(uint64_t heartbeat, uint64_t now)
{
    return heartbeat != 0 && now - heartbeat + HEARTBEAT_TIMEOUT_NS < 2 * HEARTBEAT_TIMEOUT_NS;
}

static inline bool leader_is_alive(const struct leader_state *leader_state, uint64_t now)
{
    return heartbeat_is_fresh(shared_load(&leader_state->post.state), now);
}

static inline bool leader_is_suspected(const struct leader_state *leader_state, uint64_t heartbeat)
{
    return shared_load(&leader_state->suspected_ns) - heartbeat < HEARTBEAT_TIMEOUT_NS;
}

static inline enum link leader_link(const struct leader_state *leader_state, uint64_t now)
{
    uint64_t heartbeat = shared_load(&leader_state->post.state);
    return heartbeat_is_fresh(heartbeat, now) && !leader_is_suspected(leader_state, heartbeat)
               ? (enum link)(heartbeat & LINK_MASK)
               : LINK_DOWN;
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

/* Makes every syncer look again at the leadership and at the policies. */
static inline void leader_wake_standbys(struct leader_state *leader_state)
{
    shared_increment(&leader_state->standby_wakeups);
    futex_wake(&leader_state->standby_wakeups);
    leader_wake(leader_state);
}

/* `rings` was read before the caller last looked for work. */
static inline void leader_sleep(struct leader_state *leader_state, uint64_t wakeups,
                                uint64_t timeout_ns)
{
    shared_store(&leader_state->is_asleep, 1);
    futex_wait(&leader_state->wakeups, wakeups, timeout_ns); /* (C) */
    shared_store(&leader_state->is_asleep, 0);
}

/* In these three, `leadership` is the caller's copy: its tag is the term. */

static inline bool leader_try_acquire(struct leader_state *leader_state, struct pair *leadership,
                                      uint64_t now)
{
    struct pair seen = pair_load(&leader_state->post);

    *leadership = (struct pair){seen.tag + 1, (now & ~(uint64_t)LINK_MASK) | LINK_UNSURE};
    return !heartbeat_is_fresh(seen.state, now) &&
           cas128(&leader_state->post, seen, *leadership); /* (A) */
}

/* False if the leadership has been taken. */
static inline bool leader_heartbeat(struct leader_state *leader_state, struct pair *leadership,
                                    enum link link, uint64_t now)
{
    struct pair last = *leadership;

    leadership->state = (now & ~(uint64_t)LINK_MASK) | link;
    return cas128(&leader_state->post, last, *leadership); /* (A) */
}

/* After a failure nobody is summoned, or syncers that all fail would take turns without a pause. */
static inline void leader_resign(struct leader_state *leader_state, struct pair leadership,
                                 bool wake_standbys)
{
    if (cas128(&leader_state->post, leadership, (struct pair){leadership.tag, 0}) && wake_standbys)
        leader_wake_standbys(leader_state);
}
