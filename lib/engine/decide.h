/* Decides for one key in a policy's table on this host. `out` may be NULL. */
#pragma once

#include "engine/fill_decision.h"

/* `algorithm` is a row of `algorithms`. */
struct deciders deciders_for(uint32_t algorithm);

static ALWAYS_INLINE struct check_result decide_on_host(const struct view *view, struct call *call,
                                                        ratemap_decision *out)
{
    uint64_t cost = view_cost(view, call->receipt.cost);
    struct operation op = {call->action,  call->timing,    call->fingerprint,
                           call->receipt, call->ownership, call->update};

    op.receipt.cost = cost;
    struct check_result result = view->deciders.decide(view, &op, out);
    if (likely(op.action != ACTION_REFUND))
        return result;

    if (call->refunded)
        *call->refunded += units_to_tokens(&view->params, result.refunded);
    if (op.receipt.cost != cost) /* an unfinished refund of permits, whose unit is one token */
        call->receipt.cost = op.receipt.cost * THOUSAND;
    return result;
}
