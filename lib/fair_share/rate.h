/* A fair share of a rate. */
#pragma once

#include "engine/view.h"

/* Decides a check by the clock at the first attempt, for a key that has a slot and no record. The
 * result is RETRY, with nothing charged, if that is not possible. `out` may be NULL. */
struct check_result rate_try_fast(const struct view *view, const struct call *call,
                                  const struct slot_ref *ref, ratemap_decision *out);

/* Decides any call. `view` may be that of the key's override. */
struct check_result rate_decide(const struct view *view, struct call *call, uint64_t weight,
                                ratemap_decision *out);

/* Converts the total to the view's limit, if no call has done that yet. */
void rate_migrate(const struct view *view);

/* For a region that nobody uses yet: takes the total from the same policy in a snapshot. */
void rate_load(const struct view *view, const struct view *saved);
