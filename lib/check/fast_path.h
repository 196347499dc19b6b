/* ratemap_check, and the fast path that it takes in a current view. */
#pragma once

#include "handle/handles.h"

/* Returns the function that was compiled for a row, with or without a decision to fill in. */
fast_path_check *fast_path_for(uint32_t row, bool has_out);

/* Checks by the clock. It reads only the fields of `call` that call_prepare sets. */
static ALWAYS_INLINE int fast_path_run(const struct call *call, uint32_t flags,
                                       ratemap_decision *out)
{
    fast_path_check *fast_path = out ? atomic_load(&call->policy->fast_path[true])
                                     : atomic_load(&call->policy->fast_path[false]);
    return fast_path(call->policy, call->key, (struct packed_args){(uint32_t)call->key_len, flags},
                     out, call->fingerprint, call->receipt.cost);
}
