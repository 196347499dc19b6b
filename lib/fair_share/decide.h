/* Decides a call on a fair-share policy. */
#pragma once

#include "fair_share/in_flight.h"
#include "fair_share/rate.h"

/* `view` may be that of the key's override. `out` may be NULL. */
static inline struct check_result fair_share_decide(const struct view *view, struct call *call,
                                                    uint64_t weight, ratemap_decision *out)
{
    /* A lease has paid for that charge, before the policy changed its algorithm. */
    if (unlikely(call->action == ACTION_RETURN))
        return (struct check_result){0};
    return view->algorithm->takes & TAKES_HOLD ? in_flight_decide(view, call, weight, out)
                                               : rate_decide(view, call, weight, out);
}
