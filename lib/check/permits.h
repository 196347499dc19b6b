/* What a call on a policy that issues permits adds to its decision: owners, and waiting. */
#pragma once

#include "engine/view.h"

/* Whether a denial or a peek at `now` must first look for the permits of dead owners. */
static ALWAYS_INLINE bool call_must_reclaim(const struct view *view, const struct call *call,
                                            uint64_t now)
{
    return unlikely(owner_scan_is_due(&view->owners, now)) && call->timing != AS_GIVEN &&
           !call->has_reclaimed;
}

/* Sets `call->ownership` if the permit is to be owned. Returns false if the process must register
 * as an owner first. */
bool permits_begin_owned(const struct view *view, struct call *call, struct ownership *ownership);

/* Returns the call's result, which may ask for a reclaim or for a wait. */
struct check_result permits_finish(const struct view *view, struct call *call,
                                   struct check_result result, ratemap_decision *out);
