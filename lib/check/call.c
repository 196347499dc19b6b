#include "check/call.h"

#include "check/permits.h"
#include "check/reclaim.h"
#include "check/with_records.h"
#include "cluster/check/decide.h"
#include "fair_share/decide.h"

static ALWAYS_INLINE struct check_result decide_key(const struct view *view, struct call *call,
                                                    ratemap_decision *out)
{
    if (unlikely(call_needs_records(view, call->fingerprint)))
        return decide_with_records(view, call, out);
    if (unlikely(view->fair.area))
        return fair_share_decide(view, call, weight_in(call->flags), out);
    return unlikely(view->local) ? cluster_decide(view, call, out)
                                 : decide_on_host(view, call, out);
}

static NEVER_INLINE struct check_result decide_permits(const struct view *view, struct call *call,
                                                       ratemap_decision *out)
{
    struct ownership ownership;

    if (!permits_begin_owned(view, call, &ownership))
        return (struct check_result){.flags = RESULT_UNFINISHED | RESULT_NEEDS_OWNER};
    return permits_finish(view, call, decide_key(view, call, out), out);
}

/* A table of counters has no limit, so a check on it would admit everything. Its statistics count
 * the updates that raise a value, as the checks of the limiter that uses it. */
static NEVER_INLINE struct check_result decide_counter(const struct view *view, struct call *call,
                                                       ratemap_decision *out)
{
    bool is_read_or_reset = call->action == ACTION_PEEK || call->action == ACTION_RESET;

    if (!view->algorithm->update || (!call->update && !is_read_or_reset))
        return (struct check_result){.error = RATEMAP_ERR_COUNTER};

    struct check_result result = decide_on_host(view, call, out);
    const ratemap_counter *request = call->update ? call->update->request : NULL;
    if (!request || request->amount <= 0 || (result.flags & RESULT_UNFINISHED))
        return result;
    if (!(result.flags & RESULT_DENIED)) {
        COUNT(view->block, allowed);
    } else if (request->flags & RATEMAP_COUNTER_BOUNDED) {
        COUNT(view->block, denied);
        if (view->policy.record_keys)
            denial_record_if_due(view, call, result);
    }
    return result;
}

/* A permit that has no owner and no wait needs nothing more than any other decision. */
static ALWAYS_INLINE struct check_result decide(const struct view *view, struct call *call,
                                                ratemap_decision *out)
{
    if (unlikely(view->algorithm->update || call->update))
        return decide_counter(view, call, out);
    if ((view->algorithm->takes & TAKES_HOLD) &&
        ((call->flags & RATEMAP_OWNED) || view->waiters || owner_table_is_used(&view->owners)))
        return decide_permits(view, call, out);
    return decide_key(view, call, out);
}

static ALWAYS_INLINE struct check_result run_on_view(const struct view *view, struct call *call,
                                                     ratemap_decision *out)
{
    if (unlikely(!view || !view_is_current(view)))
        return UNFINISHED;
    if (call->timing == AS_GIVEN && !policy_clock_set_given(&view->policy_clock, call->given_ns))
        return (struct check_result){.error = RATEMAP_ERR_TIME};

    table_hint_prefetch(&call->policy->table, call->fingerprint, BOTH_GROUPS);

    bool is_timed = call->action == ACTION_CHECK && unlikely(counters_want_sample(view->block));
    uint64_t started = is_timed ? clock_steady(0) : 0;
    struct check_result result = call_finish(view, call, decide(view, call, out), out);

    if (is_timed && !(result.flags & RESULT_UNFINISHED))
        histogram_add(&view->block->latency, clock_steady(0) - started);
    return result;
}

/* Does what an unfinished call needs before its next attempt. Returns 0 or an error. */
static NEVER_INLINE int prepare_retry(struct call *call, uint32_t flags)
{
    if (flags & RESULT_NEEDS_OWNER)
        owner_register(&call->policy->map->owner);
    if (flags & RESULT_NEEDS_RECLAIM) {
        call->has_reclaimed = true;
        reclaim_permits(call->policy->map, call_start);
    }

    int status = policy_refresh(call->policy);
    return status == RATEMAP_ERR_REMOVED ? policy_define_again(call->policy) : status;
}

struct check_result call_start(struct call *call, ratemap_decision *out)
{
    struct check_result result;

    for (;;) {
        urcu_bp_read_lock();
        result = run_on_view(atomic_load(&call->policy->view), call, out);
        urcu_bp_read_unlock();
        if (likely((result.flags & (RESULT_UNFINISHED | RESULT_PENDING)) != RESULT_UNFINISHED))
            break;

        result = (struct check_result){.error = prepare_retry(call, result.flags)};
        if (result.error)
            break;
    }

    /* A sync request is still outstanding if the policy was removed or changed to host scope. */
    if (unlikely(call->sync_request) && !(result.flags & RESULT_PENDING)) {
        sync_request_cancel(call->sync_request);
        waiter_leave(call->waiter, call->policy);
    }
    return result;
}

void call_await(const struct sync_request *sync_request, const struct waiter *waiter)
{
    if (sync_request->serial != 0)
        sync_request_await(sync_request);
    else
        waiter_sleep(waiter);
}

static NEVER_INLINE struct check_result run_and_wait(struct call call, ratemap_decision *out)
{
    struct sync_request sync_request = {0};
    struct waiter waiter = {0};
    struct check_result result;

    call.sync_request = &sync_request;
    call.waiter = &waiter;
    while ((result = call_start(&call, out)).flags & RESULT_PENDING) {
        call_await(&sync_request, &waiter);
        call.has_reclaimed = false;
    }
    return result;
}

struct check_result call_run(struct call *call, ratemap_decision *out)
{
    struct check_result result = call_start(call, out);
    return unlikely(result.flags & RESULT_PENDING) ? run_and_wait(*call, out) : result;
}
