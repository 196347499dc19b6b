/* Counts a policy's keys without writing anything. Keys may come and go during the count. */
#pragma once

#include "engine/view.h"

typedef bool key_predicate(const struct view *view, const struct slot_ref *key, uint64_t now);

/* Counts the matching keys in the view's own table. Returns false if the view has become stale. */
bool count_keys(const struct view *view, key_predicate *matches, uint64_t *count);

/* Includes the keys that have not been migrated yet. */
bool count_live_keys(const struct view *view, uint64_t *count);
