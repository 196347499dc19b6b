/* Decides a call on a key that may have records, or in a policy that starts bans. */
#pragma once

#include "engine/view.h"

static ALWAYS_INLINE bool call_needs_records(const struct view *view, uint64_t fingerprint)
{
    return view->policy.ban.step_count > 0 || view_may_have_record(view, fingerprint);
}

/* `out` may be NULL. */
struct check_result decide_with_records(const struct view *view, struct call *call,
                                        ratemap_decision *out);
