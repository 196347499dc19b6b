/* Decides for a cluster policy's key from this host's lease. lease.h describes the protocol. */
#pragma once

#include "cluster/check/from_syncer.h"
#include "cluster/lease/lease.h"
#include "engine/attempt.h"
#include "table/lookup.h"

/* Returns RESULT_PENDING if only Redis can decide. */
struct check_result lease_decide(const struct view *view, const struct call *call, uint64_t cost,
                                 ratemap_decision *out);

/* Denies the call if Redis's last answer for the key, however old, leaves too little for it now.
 * Otherwise returns RESULT_PENDING. */
struct check_result lease_deny_if_exhausted(const struct view *view, const struct call *call,
                                            uint64_t cost, ratemap_decision *out);

/* Makes the key's next check ask Redis, if a denial is cached. Only the syncer may call it. */
void lease_forget_denial(const struct view *view, uint64_t fingerprint);

/* Returns the tokens of an admitted check. `until` is when the lease that paid for it expires. */
void lease_return_tokens(const struct view *view, uint64_t fingerprint, uint64_t cost,
                         uint64_t until);

/* `seen` is the lease after the decision. */
static ALWAYS_INLINE void lease_set_usage(const struct algorithm *algorithm,
                                          const struct view *view, struct lease_snapshot seen,
                                          ratemap_reason reason, ratemap_decision *out)
{
    struct global_estimate estimate = lease_global_estimate(algorithm, &view->quota, seen);
    decision_set_usage(algorithm, view, estimate.record, estimate.now, reason, out);
}

void lease_fill_decision(const struct view *view, struct lease_snapshot seen, uint64_t cost,
                         bool is_admitted, ratemap_decision *out);

/* The fast path's part of lease_decide. It admits a check only if the lease needs no refill and is
 * unexpired even if the unfenced clock read was early. Otherwise it charges nothing. */
static ALWAYS_INLINE bool lease_try_fast(const struct algorithm *algorithm, const struct view *view,
                                         uint64_t fingerprint, uint64_t cost, ratemap_decision *out)
{
    struct slot_ref ref = table_find(&view->table, fingerprint);
    if (unlikely(!ref.slot))
        return false;

    struct lease_snapshot seen = lease_read(&view->table, ref);
    if (unlikely(!clock_now_unfenced(&view->policy_clock.clock, &seen.now)))
        seen.now = clock_now(&view->policy_clock.clock);

    /* The expiry is tested below with a margin, so lease_debit need not test it. */
    struct lease_snapshot unexpired = {.state = seen.state, .expires_ns = UINT64_MAX};
    if (unlikely(
            !lease_debit(unexpired, cost, &seen.state) || cost - 1 >= view->quota.capacity_milli ||
            seen.now + UNFENCED_EARLY_MAX_NS >= seen.expires_ns || lease_needs_refill(seen.state)))
        return false;
    if (unlikely(!lease_commit(ref, seen.state))) {
        back_off(0);
        return false;
    }
    if (out)
        lease_set_usage(algorithm, view, seen, RATEMAP_REASON_OK, out);
    return true;
}
