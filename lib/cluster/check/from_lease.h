/* Deciding for a cluster policy's key by what this host holds of it. cluster/lease/lease.h has the
 * protocol.
 */
#pragma once

#include "cluster/lease/lease.h"
#include "engine/fill_decision.h"

/* `seen` is the key after the decision. */
static inline void lease_fill_decision(const struct view *view, struct lease_snapshot seen,
                                       uint64_t cost, bool is_admitted, ratemap_decision *out)
{
    const struct quota *quota = &view->quota;
    struct global_estimate mirror = lease_global_estimate(view->algorithm, quota, seen);
    bool can_fit = cost <= quota->capacity_milli;

    decision_set_usage(view->algorithm, view, mirror.record, mirror.now,
                       is_admitted ? RATEMAP_REASON_OK
                       : can_fit   ? RATEMAP_REASON_LIMIT
                                   : RATEMAP_REASON_TOO_COSTLY,
                       out);
    if (is_admitted || !can_fit) {
        out->retry_after_ns = is_admitted ? 0 : RATEMAP_NEVER;
        return;
    }

    /* What has come in since Redis was asked cannot be had yet. */
    int64_t spare = lease_available(seen) + lease_balance(shared_load(&seen.record->spare));
    out->retry_after_ns = clamp_wait(max_u64(lease_wait(quota, seen, cost), 1));
    if (out->remaining * 1000 >= (double)cost) {
        out->remaining = spare > 0 ? (double)spare / 1000 : 0;
        out->more_after_ns = out->retry_after_ns;
    }
}

struct call;

/* RESULT_PENDING if only Redis can say. */
struct check_result lease_decide(const struct view *view, const struct call *call, uint64_t cost,
                                 ratemap_decision *out);

/* Puts back what an admission has drawn. */
void lease_return_tokens(const struct view *view, uint64_t fingerprint, uint64_t cost,
                         uint64_t until);
