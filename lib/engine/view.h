/* A policy as one process sees it: all that a check needs, in private memory that never changes.
 * A handle reaches its view through RCU, so a view can be replaced under running threads.
 */
#pragma once

#include "cluster/mailbox/mailbox.h"
#include "engine/policy_clock.h"
#include "config/config.h"

/* What a decision adds to plain admission. */
enum {
    OUTCOME_DENIED = 1,
    OUTCOME_WOULD_DENY = 2,
    OUTCOME_DELAYED = 4,
    OUTCOME_RAN_DRY = 8,
    OUTCOME_TABLE_FULL = 16,

    /* With these it is no decision yet. */
    OUTCOME_AGAIN = 32,      /* the slot has changed, or the time was too early */
    OUTCOME_UNFINISHED = 64, /* the view is stale, or a refund has more to take back */
    OUTCOME_RACED = 128,     /* with OUTCOME_AGAIN: the caller's swap has failed */
    OUTCOME_PENDING = 256,   /* with OUTCOME_UNFINISHED: Redis has yet to say */

    /* Who decided for a cluster policy. */
    OUTCOME_DRAWN = 512,     /* this host's lease; `now` is then when that ends, or 0 for credit */
    OUTCOME_ANSWERED = 1024, /* the syncer */
    OUTCOME_FALLBACK = 2048, /* `on_unreachable` */
};

/* Small enough to be returned in registers. */
struct outcome {
    uint32_t flags;
    int32_t error; /* 0, or a public code */
    uint64_t now;  /* the time that it was judged at */
};

struct view;
struct question;

typedef struct outcome decider(const struct view *view, struct question *question,
                               ratemap_decision *out);

struct view {
    decider *decide; /* the copy made for this algorithm */
    const shared_word *live_generation;
    uint64_t generation;
    uint32_t express_row; /* check/fast_path.h; none while keys move, as each is carried */
    uint64_t cost_of_one;
    double limit; /* as a decision gives it */
    struct policy_block *block;
    struct timeline timeline;
    struct table table;
    struct params params;
    const struct algorithm *algorithm;
    ratemap_policy *handle;
    const struct view *previous; /* the table that keys are leaving, or NULL */
    struct policy policy;

    /* For a cluster policy, `table` has the leases, and `local` is what `on_unreachable` enforces.
     */
    const struct view *local;
    const struct exchange *exchange;
    uint64_t block_offset;
    uint64_t timeout_ns;
    struct quota quota;
};

/* The one whose table holds an algorithm's states. */
static inline const struct view *view_local(const struct view *view)
{
    return view->local ? view->local : view;
}

static inline bool view_is_current(const struct view *view)
{
    return shared_load(view->live_generation) == view->generation;
}

static inline struct record view_record(const struct view *view, struct place place)
{
    return (struct record){place.seen.state, table_cells(&view->table, place.slot)};
}
