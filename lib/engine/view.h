/* A policy as one process sees it: all that a check needs, in private memory that never changes.
 * A handle reaches its view through RCU, so a view can be replaced under running threads.
 */
#pragma once

#include "cluster/mailbox/mailbox.h"
#include "config/config.h"
#include "engine/policy_clock.h"

/* What a decision adds to plain admission. */
enum {
    RESULT_DENIED = 1,
    RESULT_WOULD_DENY = 2,
    RESULT_DELAYED = 4,
    RESULT_RAN_DRY = 8,
    RESULT_TABLE_FULL = 16,

    /* With these it is no decision yet. */
    RESULT_RETRY = 32,       /* the slot has changed, or the time was too early */
    RESULT_UNFINISHED = 64,  /* the view is stale, or a refund has more to take back */
    RESULT_CAS_FAILED = 128, /* with RESULT_RETRY: the caller's swap has failed */
    RESULT_PENDING = 256,    /* with RESULT_UNFINISHED: Redis has yet to say */

    /* Who decided for a cluster policy. */
    RESULT_FROM_LEASE = 512, /* this host's lease; `now` is then when that ends, or 0 for credit */
    RESULT_FROM_SYNCER = 1024, /* the syncer */
    RESULT_FALLBACK = 2048,    /* `on_unreachable` */
};

/* Small enough to be returned in registers. */
struct check_result {
    uint32_t flags;
    int32_t error; /* 0, or a public code */
    uint64_t now;  /* the time that it was judged at */
};

struct view;
struct operation;

typedef struct check_result decider(const struct view *view, struct operation *question,
                                    ratemap_decision *out);

struct view {
    decider *decide; /* the copy made for this algorithm */
    const shared_word *live_generation;
    uint64_t generation;
    uint32_t fast_path_row; /* check/fast_path.h; none while keys move, as each is carried */
    uint64_t cost_of_one;
    double limit; /* as a decision gives it */
    struct policy_block *block;
    struct policy_clock policy_clock;
    struct table table;
    struct params params;
    const struct algorithm *algorithm;
    ratemap_policy *handle;
    const struct view *previous; /* the table that keys are leaving, or NULL */
    struct policy policy;

    /* For a cluster policy, `table` has the leases, and `local` is what `on_unreachable` enforces.
     */
    const struct view *local;
    const struct mailbox *mailbox;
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

static inline struct record view_record(const struct view *view, struct slot_ref place)
{
    return (struct record){place.seen.state, table_cells(&view->table, place.slot)};
}
