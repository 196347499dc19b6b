/* Records a denial in the list of denied keys and in the denial log. */
#pragma once

#include "engine/view.h"

/* `flags` are those of the check's result. */
ratemap_reason denial_reason(const struct view *view, uint32_t flags, uint64_t cost_milli);

void denial_record(const struct view *view, struct denial denial, uint32_t flags,
                   uint64_t cost_milli, bool is_sample);

/* Call it after the denial is counted. */
static ALWAYS_INLINE void denial_record_if_due(const struct view *view, const struct call *call,
                                               struct check_result result)
{
    bool is_sampled =
        denials_are_sampled(&view->block->denial_budget, call->fingerprint, result.now);

    if (unlikely(!is_sampled || is_in_sample(counters_checks_so_far(view->block))))
        denial_record(view,
                      (struct denial){call->fingerprint, call->key, call->key_len, result.now},
                      result.flags, call->receipt.cost, is_sampled);
}

/* For a request whose address is banned. */
void denial_record_client(struct denial_log log, struct denial denial, bool is_sample);
