#include "check/call.h"

static ALWAYS_INLINE struct outcome attempt(const struct view *view, struct call *call,
                                            ratemap_decision *out)
{
    if (unlikely(!view || !view_is_current(view)))
        return (struct outcome){.flags = OUTCOME_UNFINISHED};
    if (call->timing == AS_GIVEN && !timeline_give(&view->timeline, call->given_ns))
        return (struct outcome){.error = RATEMAP_ERR_TIME};

    table_hint_prefetch(&call->policy->table, call->fingerprint, ALSO_AWAY);

    bool is_timed =
        call->action == ACTION_CHECK && unlikely(counters_want_sample(counters_here(view->block)));
    uint64_t started = is_timed ? clock_steady(0) : 0;
    struct outcome outcome = call_conclude(
        view, call,
        unlikely(view->local) ? remote_decide(view, call, out) : call_decide_here(view, call, out),
        out);

    if (is_timed && !(outcome.flags & OUTCOME_UNFINISHED))
        histogram_add(&view->block->latency, clock_steady(0) - started);
    return outcome;
}

static ALWAYS_INLINE struct outcome run_to_a_stop(struct call *call, ratemap_decision *out)
{
    for (;;) {
        urcu_bp_read_lock();
        struct outcome outcome = attempt(atomic_load(&call->policy->view), call, out);
        urcu_bp_read_unlock();
        if (likely((outcome.flags & (OUTCOME_UNFINISHED | OUTCOME_PENDING)) != OUTCOME_UNFINISHED))
            return outcome;

        int error = policy_follow(call->policy);
        if (error)
            return (struct outcome){.error = error};
    }
}

/* An errand is left over if the policy has been removed, or has left the cluster. */
struct outcome call_start(struct call *call, ratemap_decision *out)
{
    struct outcome outcome = run_to_a_stop(call, out);

    if (unlikely(call->errand) && !(outcome.flags & OUTCOME_PENDING))
        errand_cancel(call->errand);
    return outcome;
}

static NEVER_INLINE struct outcome run_with_errand(struct call call, ratemap_decision *out)
{
    struct errand errand = {0};
    struct outcome outcome;

    call.errand = &errand;
    while ((outcome = call_start(&call, out)).flags & OUTCOME_PENDING)
        errand_await(&errand);
    return outcome;
}

struct outcome call_run(struct call *call, ratemap_decision *out)
{
    struct outcome outcome = call_start(call, out);
    return unlikely(outcome.flags & OUTCOME_PENDING) ? run_with_errand(*call, out) : outcome;
}
