#include "check/call.h"

static ALWAYS_INLINE struct check_result attempt(const struct view *view, struct call *call,
                                                 ratemap_decision *out)
{
    if (unlikely(!view || !view_is_current(view)))
        return (struct check_result){.flags = RESULT_UNFINISHED};
    if (call->timing == AS_GIVEN && !policy_clock_set_given(&view->policy_clock, call->given_ns))
        return (struct check_result){.error = RATEMAP_ERR_TIME};

    table_hint_prefetch(&call->policy->table, call->fingerprint, BOTH_GROUPS);

    bool is_timed = call->action == ACTION_CHECK &&
                    unlikely(counters_want_sample(counters_for_cpu(view->block)));
    uint64_t started = is_timed ? clock_steady(0) : 0;
    struct check_result outcome = call_finish(
        view, call,
        unlikely(view->local) ? cluster_decide(view, call, out) : call_decide_here(view, call, out),
        out);

    if (is_timed && !(outcome.flags & RESULT_UNFINISHED))
        histogram_add(&view->block->latency, clock_steady(0) - started);
    return outcome;
}

static ALWAYS_INLINE struct check_result run_to_a_stop(struct call *call, ratemap_decision *out)
{
    for (;;) {
        urcu_bp_read_lock();
        struct check_result outcome = attempt(atomic_load(&call->policy->view), call, out);
        urcu_bp_read_unlock();
        if (likely((outcome.flags & (RESULT_UNFINISHED | RESULT_PENDING)) != RESULT_UNFINISHED))
            return outcome;

        int error = policy_refresh(call->policy);
        if (error)
            return (struct check_result){.error = error};
    }
}

/* An errand is left over if the policy has been removed, or has left the cluster. */
struct check_result call_start(struct call *call, ratemap_decision *out)
{
    struct check_result outcome = run_to_a_stop(call, out);

    if (unlikely(call->sync_request) && !(outcome.flags & RESULT_PENDING))
        sync_request_cancel(call->sync_request);
    return outcome;
}

static NEVER_INLINE struct check_result run_with_sync_request(struct call call,
                                                              ratemap_decision *out)
{
    struct sync_request sync_request = {0};
    struct check_result outcome;

    call.sync_request = &sync_request;
    while ((outcome = call_start(&call, out)).flags & RESULT_PENDING)
        sync_request_await(&sync_request);
    return outcome;
}

struct check_result call_run(struct call *call, ratemap_decision *out)
{
    struct check_result outcome = call_start(call, out);
    return unlikely(outcome.flags & RESULT_PENDING) ? run_with_sync_request(*call, out) : outcome;
}
