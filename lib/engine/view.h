/* A policy as one process sees it: everything that a check needs, in immutable private memory.
 * A handle reaches its view through RCU, so a view can be replaced while threads are checking.
 */
#pragma once

#include "cluster/lease/quota.h"
#include "counters/denial_log.h"
#include "engine/operation.h"
#include "engine/owner_table.h"
#include "records/names.h"
#include "records/table.h"

struct view;

/* A first attempt on a settled slot, at an unfenced time of the region that was read after it. */
typedef struct check_result attempt(const struct view *view, const struct slot_ref *ref,
                                    uint64_t region_now, uint64_t cost, ratemap_decision *out);

/* Functions that are compiled for the view's algorithm. Only `decide` retries, or may be used
 * during a migration. */
struct deciders {
    struct check_result (*decide)(const struct view *view, struct operation *op,
                                  ratemap_decision *out);
    struct check_result (*check_new_key)(const struct view *view, uint64_t fingerprint,
                                         uint64_t cost, ratemap_decision *out);
    struct check_result (*peek_new_key)(const struct view *view, uint64_t region_now, uint64_t cost,
                                        ratemap_decision *out);
    attempt *check, *peek;

    /* A shortcut for a peek's verdict. False proves nothing, and true is wrong only in a race. */
    bool (*has_room)(const struct view *view, uint64_t state, uint64_t region_now, uint64_t cost);
};

/* See handle/header_text.h. Nothing here is NUL-terminated. */
struct header_text {
    char limit[24];
    char policy[128]; /* the item of RateLimit-Policy, which starts with the quoted name */
    uint8_t limit_length, policy_length, name_length;
    uint64_t alignment_ns; /* every window ends at a multiple of this; or 0 */
};

/* What a fair share adds to a view. An override's view has the same values as its policy's. */
struct fair_view {
    struct fair_share_area *area;
    uint64_t reserve;            /* in the algorithm's unit */
    double per_unreserved;       /* 1 over the rest of the capacity */
    uint64_t table_offset;       /* identifies the limit */
    const struct view *previous; /* the rate that the total is migrating from, or NULL */
};

struct view {
    const shared_word *live_generation;
    uint64_t generation;
    uint32_t fast_path_row; /* see handle/handles.h; FAST_PATH_NONE in a migration or a counter */
    bool denial_is_final;   /* no dry run, ban or wait changes it */
    struct filter filter;
    uint64_t salt; /* see records/table.h */
    uint64_t cost_of_one;
    double limit; /* as reported in a decision */
    struct policy_block *block;
    struct policy_clock policy_clock;
    struct table table;
    struct params params;
    const struct algorithm *algorithm;
    ratemap_policy *handle;
    const struct view *previous; /* the table that keys are migrating from, or NULL */
    struct deciders deciders;
    struct policy policy;
    struct header_text header_text;

    const struct records *records;
    struct denial_log denial_log;
    bool has_credential_route;

    struct owner_table owners;   /* empty unless the policy issues permits */
    struct shared_pair *waiters; /* only with `max_wait` */
    struct fair_view fair;

    /* Only the view of an override has these. Its table is the record's head. */
    uint64_t head_tag;
    bool head_is_reverted;

    /* Only a cluster policy has these. Its `table` holds the leases, and `local` is the limit that
     * `on_unreachable` enforces. */
    const struct view *local;
    const struct mailbox *mailbox;
    uint64_t block_offset;
    uint64_t timeout_ns;
    struct quota quota;
};

/* Returns the view whose table holds the algorithm's states rather than leases. */
static inline const struct view *view_local(const struct view *view)
{
    return view->local ? view->local : view;
}

static inline bool view_is_fair_share(const struct view *view)
{
    return view->algorithm->takes & TAKES_RESERVE;
}

static inline bool view_is_current(const struct view *view)
{
    return shared_load(view->live_generation) == view->generation;
}

/* False proves that the key has no record. A stale view's filter may be a punched hole. */
static ALWAYS_INLINE bool view_may_have_record(const struct view *view, uint64_t fingerprint)
{
    return view->filter.words &&
           unlikely(filter_may_contain(view->filter, fingerprint ^ view->salt) ||
                    !view_is_current(view));
}

/* Returns false if the caller must start again with the current view. */
static ALWAYS_INLINE bool view_find_record(const struct view *view, uint64_t fingerprint,
                                           ratemap_record_type type, struct record_ref *ref)
{
    ref->head.slot = NULL;
    ref->table = NULL;
    return !view_may_have_record(view, fingerprint) ||
           records_find(view->records, record_fingerprint(fingerprint, view->salt, type), ref);
}

/* Whether the key's usage may not be in the policy's table: see override.c (A). */
static ALWAYS_INLINE bool view_has_override(const struct view *view, uint64_t fingerprint)
{
    struct record_ref ref;

    return view_may_have_record(view, fingerprint) &&
           (!view_find_record(view, fingerprint, RATEMAP_RECORD_OVERRIDE, &ref) || ref.head.slot);
}

static inline bool view_has_credential(const struct view *view, struct span key)
{
    return key_is_credential(key, view->has_credential_route ||
                                      shared_load(&view->block->has_credentials));
}

static inline struct record view_record(const struct view *view, struct slot_ref ref)
{
    return (struct record){ref.seen.state, table_cells(&view->table, ref.slot), NULL};
}

/* If so, a time from an unfenced read must not be used for the record: attempt.h (C). */
static ALWAYS_INLINE bool may_be_newer(const struct algorithm *algorithm, const struct view *view,
                                       struct record record, uint64_t now)
{
    return algorithm->may_be_newer && algorithm->may_be_newer(&view->params, record, now);
}

/* Converts a cost to the algorithm's units. */
static ALWAYS_INLINE uint64_t view_cost(const struct view *view, uint64_t cost_milli)
{
    return likely(cost_milli == THOUSAND) ? view->cost_of_one
                                          : cost_units(&view->params, cost_milli);
}

/* Derives the values that depend on the view's `params`. */
static inline void view_set_scale(struct view *view)
{
    view->cost_of_one = cost_units(&view->params, THOUSAND);
    view->limit =
        (double)(int64_t)view->params.capacity / (double)(int64_t)view->params.units_per_token;
}
