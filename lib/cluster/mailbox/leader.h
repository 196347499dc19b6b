/* Which syncer is at work, and whether Redis can be reached through it.
 *
 *   (A) A term begins with one swap of the post, and its holder beats by swapping it again. So a
 *       syncer that has been replaced finds out at its next beat, and cannot speak for the new one.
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

#define BEAT_INTERVAL_NS (100 * NS_PER_MS)
#define BEAT_STALE_NS    (400 * NS_PER_MS)

/* Stored as the low bits of a beat's time. A beat of 0 means that the post is vacant. */
enum link {
    LINK_DOWN = 0,
    LINK_UNSURE = 1, /* being made, or up for some keys */
    LINK_UP = 2,
    LINK_MASK = 3,
};

/* A beat may be a little later than `now`, if that was read first. */
static inline bool beat_is_fresh(uint64_t beat, uint64_t now)
{
    return beat != 0 && now - beat + BEAT_STALE_NS < 2 * BEAT_STALE_NS;
}

static inline bool board_has_syncer(const struct sync_board *board, uint64_t now)
{
    return beat_is_fresh(shared_load(&board->post.state), now);
}

static inline bool board_is_doubted(const struct sync_board *board, uint64_t beat)
{
    return shared_load(&board->doubt_ns) - beat < BEAT_STALE_NS;
}

static inline enum link board_link(const struct sync_board *board, uint64_t now)
{
    uint64_t beat = shared_load(&board->post.state);
    return beat_is_fresh(beat, now) && !board_is_doubted(board, beat)
               ? (enum link)(beat & LINK_MASK)
               : LINK_DOWN;
}

static inline void board_ring(struct sync_board *board)
{
    shared_increment(&board->rings);
    if (shared_load(&board->is_asleep)) /* (C) */
        shared_wake(&board->rings);
}

static inline void board_doubt(struct sync_board *board, uint64_t now)
{
    shared_store(&board->doubt_ns, now); /* (B) */
    board_ring(board);
}

/* Makes every syncer look again at the post and at the policies. */
static inline void board_summon(struct sync_board *board)
{
    shared_increment(&board->summons);
    shared_wake(&board->summons);
    board_ring(board);
}

/* `rings` was read before the caller last looked for work. */
static inline void board_sleep(struct sync_board *board, uint64_t rings, uint64_t most_ns)
{
    shared_store(&board->is_asleep, 1);
    shared_sleep(&board->rings, rings, most_ns); /* (C) */
    shared_store(&board->is_asleep, 0);
}

/* In these three, `post` is the caller's copy: its tag is the term. */

static inline bool board_take_post(struct sync_board *board, struct pair *post, uint64_t now)
{
    struct pair seen = pair_load(&board->post);

    *post = (struct pair){seen.tag + 1, (now & ~(uint64_t)LINK_MASK) | LINK_UNSURE};
    return !beat_is_fresh(seen.state, now) && pair_swap(&board->post, seen, *post); /* (A) */
}

/* False if the post has been taken. */
static inline bool board_beat(struct sync_board *board, struct pair *post, enum link link,
                              uint64_t now)
{
    struct pair last = *post;

    post->state = (now & ~(uint64_t)LINK_MASK) | link;
    return pair_swap(&board->post, last, *post); /* (A) */
}

/* After a failure nobody is summoned, or syncers that all fail would take turns without a pause. */
static inline void board_resign(struct sync_board *board, struct pair post, bool summons)
{
    if (pair_swap(&board->post, post, (struct pair){post.tag, 0}) && summons)
        board_summon(board);
}
