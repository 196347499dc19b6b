#include "check/call.h"

#include "check/with_records.h"
#include "cluster/check/decide.h"

static ALWAYS_INLINE struct check_result decide(const struct view *view, struct call *call,
                                                ratemap_decision *out)
{
    if (unlikely(call_needs_records(view, call->fingerprint)))
        return decide_with_records(view, call, out);
    return unlikely(view->local) ? cluster_decide(view, call, out)
                                 : decide_on_host(view, call, out);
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

struct check_result call_start(struct call *call, ratemap_decision *out)
{
    struct check_result result;

    for (;;) {
        urcu_bp_read_lock();
        result = run_on_view(atomic_load(&call->policy->view), call, out);
        urcu_bp_read_unlock();
        if (likely((result.flags & (RESULT_UNFINISHED | RESULT_PENDING)) != RESULT_UNFINISHED))
            break;

        result = (struct check_result){.error = policy_refresh(call->policy)};
        if (result.error)
            break;
    }

    /* A sync request is still outstanding if the policy was removed or changed to host scope. */
    if (unlikely(call->sync_request) && !(result.flags & RESULT_PENDING))
        sync_request_cancel(call->sync_request);
    return result;
}

static NEVER_INLINE struct check_result run_with_sync_request(struct call call,
                                                              ratemap_decision *out)
{
    struct sync_request sync_request = {0};
    struct check_result result;

    call.sync_request = &sync_request;
    while ((result = call_start(&call, out)).flags & RESULT_PENDING)
        sync_request_await(&sync_request);
    return result;
}

struct check_result call_run(struct call *call, ratemap_decision *out)
{
    struct check_result result = call_start(call, out);
    return unlikely(result.flags & RESULT_PENDING) ? run_with_sync_request(*call, out) : result;
}
