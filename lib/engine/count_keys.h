/* Counting a policy's keys. It writes nothing, and is not a snapshot: keys come and go meanwhile.
 */
#pragma once

#include "engine/view.h"

typedef bool key_test(const struct view *view, struct record record, uint64_t now);

/* Counts the keys of the view's own table that pass. False if the view has become stale. */
bool count_keys(const struct view *view, key_test *passes, uint64_t *count);

/* Includes those that are yet to move. */
bool count_live_keys(const struct view *view, uint64_t *count);
