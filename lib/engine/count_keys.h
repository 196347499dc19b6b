/* Counts a policy's keys without writing anything. Keys may come and go during the count. */
#pragma once

#include "engine/view.h"

typedef bool key_predicate(const struct view *view, const struct slot_ref *key, uint64_t now);

typedef void key_visitor(const struct view *view, const struct slot_ref *key, uint64_t now,
                         void *context);

/* The time at which a scan evaluates the keys that it has read. */
static inline uint64_t view_scan_time(const struct view *view)
{
    return view->policy_clock.is_named ? policy_clock_now(&view->policy_clock)
                                       : policy_clock_latest(&view->policy_clock);
}

/* Visits the keys in the view's own table. Returns false if the view has become stale. */
bool visit_keys(const struct view *view, key_visitor *visit, void *context);

/* The same, but it counts the keys that match. */
bool count_keys(const struct view *view, key_predicate *matches, uint64_t *count);

/* Includes the keys that have not been migrated yet. */
bool count_live_keys(const struct view *view, uint64_t *count);
