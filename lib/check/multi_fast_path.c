/* This finds every key first, and then reads the clock once. That time is later than every record
 * that was read, so each peek and each charge is an ordinary first attempt (engine/attempt.h).
 */
#include "check/multi_fast_path.h"

#include "engine/settle.h"

struct context {
    const ratemap_request *requests;
    size_t count;
    struct fast_part *parts;
    ratemap_decision *decisions;
    ratemap_decision *out;
    uint64_t now;
};

static ALWAYS_INLINE bool is_duplicate(const struct fast_part *first, const struct fast_part *part)
{
    for (const struct fast_part *other = first; other < part; other++) {
        if (other->view->handle == part->view->handle && other->fingerprint == part->fingerprint)
            return true;
    }
    return false;
}

static ALWAYS_INLINE bool prepare(struct context context, size_t index)
{
    const ratemap_request *request = &context.requests[index];
    struct fast_part *part = &context.parts[index];
    struct call call;

    if (unlikely(call_prepare_request(&call, request) != RATEMAP_OK ||
                 (request->flags & RATEMAP_AT) ||
                 call.policy->map != context.requests->policy->map))
        return false;

    const struct view *view = atomic_load(&call.policy->view);
    if (unlikely(!view || view->fast_path_row > ALGORITHM_concurrency || !view_is_current(view)) ||
        (view->fast_path_row == ALGORITHM_concurrency && (request->flags & RATEMAP_OWNED)))
        return false;
    part->view = view;
    part->fingerprint = call.fingerprint;
    part->cost = view_cost(view, call.receipt.cost);
    table_hint_prefetch(&call.policy->table, call.fingerprint, BOTH_GROUPS);
    return !is_duplicate(context.parts, part);
}

static ALWAYS_INLINE bool find_key(struct fast_part *part)
{
    struct slot_ref ref = table_find(&part->view->table, part->fingerprint);

    part->ref = ref;
    if (view_may_have_record(part->view, part->fingerprint))
        return false;
    return unlikely(!ref.slot) || was_settled(part->view->algorithm, part->view, ref);
}

static NEVER_INLINE struct check_result run_again(const struct fast_part *part, enum action action,
                                                  ratemap_decision *out)
{
    const struct view *view = part->view;
    struct operation op = {action, BY_CLOCK, part->fingerprint, .receipt.cost = part->cost};
    struct check_result result = RETRY;

    if (!part->ref.slot && action == ACTION_CHECK)
        result = view->deciders.check_new_key(view, part->fingerprint, part->cost, out);
    return result.flags & RESULT_RETRY ? view->deciders.decide(view, &op, out) : result;
}

/* Returns whether the part is admitted. */
static ALWAYS_INLINE bool run(struct fast_part *part, enum action action, uint64_t now,
                              ratemap_decision *out)
{
    const struct view *view = part->view;
    attempt *first_attempt = action == ACTION_PEEK ? view->deciders.peek : view->deciders.check;
    struct check_result result =
        likely(part->ref.slot)  ? first_attempt(view, &part->ref, now, part->cost, out)
        : action == ACTION_PEEK ? view->deciders.peek_new_key(view, now, part->cost, out)
                                : RETRY;

    if (unlikely(result.flags != 0)) {
        if (result.flags & RESULT_RETRY)
            result = run_again(part, action, out);
        if (view->policy.dry_run && !(result.flags & RESULT_UNFINISHED))
            result.flags = apply_dry_run(result.flags, out);
    }
    part->result = result;
    return !(result.flags & (RESULT_DENIED | RESULT_UNFINISHED));
}

static ALWAYS_INLINE bool would_admit(struct fast_part *part, uint64_t now)
{
    const struct view *view = part->view;

    return likely(part->ref.slot &&
                  view->deciders.has_room(view, part->ref.seen.state, now, part->cost)) ||
           run(part, ACTION_PEEK, now, NULL);
}

static ALWAYS_INLINE int finish(struct context context, int status)
{
    const ratemap_decision *decisions = context.decisions, *chosen = decisions;
    int64_t delay_ns = 0;

    for (size_t i = 0; i < context.count; i++) {
        const struct fast_part *part = &context.parts[i];

        multi_check_count(part->view, &context.requests[i], part->fingerprint, part->result,
                          status);
        chosen = is_more_restrictive(&decisions[i], chosen) ? &decisions[i] : chosen;
        delay_ns = decisions[i].delay_ns > delay_ns ? decisions[i].delay_ns : delay_ns;
    }
    if (context.out) {
        *context.out = *chosen;
        context.out->delay_ns = status == RATEMAP_OK ? delay_ns : chosen->delay_ns;
    }
    return status;
}

static ALWAYS_INLINE int deny(struct context context)
{
    bool is_denied = false;

    for (size_t i = 0; i < context.count; i++) {
        struct fast_part *part = &context.parts[i];
        bool is_admitted = run(part, ACTION_PEEK, context.now, &context.decisions[i]);

        /* Only the slow path starts a ban or a wait, and looks for the permits of dead owners. */
        if (!is_admitted &&
            unlikely((part->result.flags & RESULT_UNFINISHED) || !part->view->denial_is_final ||
                     owner_scan_is_due(&part->view->owners, context.now)))
            return RATEMAP_PENDING;
        is_denied |= !is_admitted;
    }
    return likely(is_denied) ? finish(context, RATEMAP_DENIED) : RATEMAP_PENDING;
}

static ALWAYS_INLINE int decide(struct context context, size_t *charged)
{
    struct fast_part *parts = context.parts;
    bool is_sampled = false, is_admitted = true;

    for (size_t i = 0; i < context.count; i++) {
        if (unlikely(!prepare(context, i)))
            return RATEMAP_PENDING;
    }
    for (size_t i = 0; i < context.count; i++) {
        if (unlikely(!find_key(&parts[i])))
            return RATEMAP_PENDING;
        is_sampled |= counters_want_sample(parts[i].view->block);
    }

    const struct region_clock *clock = &parts->view->policy_clock.clock;
    if (unlikely(!clock_now_unfenced(clock, &context.now)))
        context.now = clock_now(clock);

    /* The first part to be charged here needs no peek, because nothing is charged before it. */
    size_t first = context.count;
    for (size_t i = 0; is_admitted && i < context.count; i++) {
        if (request_action(&context.requests[i]) == ACTION_PEEK)
            is_admitted = run(&parts[i], ACTION_PEEK, context.now, &context.decisions[i]);
        else if (first == context.count && !is_sampled)
            first = i;
        else
            is_admitted = would_admit(&parts[i], context.now);
    }
    if (unlikely(!is_admitted))
        return deny(context);
    if (unlikely(is_sampled))
        return RATEMAP_PENDING; /* the slow path measures the latency */

    size_t done = first;
    while (done < context.count &&
           (request_action(&context.requests[done]) == ACTION_PEEK ||
            likely(run(&parts[done], ACTION_CHECK, context.now, &context.decisions[done]))))
        done++;
    if (likely(done == context.count))
        return finish(context, RATEMAP_OK);
    if (done == first)
        return deny(context);
    *charged = done;
    return RATEMAP_PENDING;
}

FLATTEN int multi_check_try_fast(struct fast_check *fast, const ratemap_request *requests,
                                 size_t count, ratemap_decision *out, ratemap_decision *each)
{
    struct rcu_section section;

    fast->charged = 0;
    fast->decisions = each ? each : fast->own_decisions;
    if (unlikely(!requests || count - 1 >= FAST_PARTS_MAX || rcu_needs_fences() ||
                 !rcu_enter(&section)))
        return RATEMAP_PENDING;

    struct context context = {requests, count, fast->parts, fast->decisions, out, 0};
    int status = decide(context, &fast->charged);
    rcu_leave(section);
    return status;
}

void multi_check_adopt(struct multi_check *multi, const struct fast_check *fast)
{
    for (size_t i = 0; i < fast->charged; i++) {
        multi->parts[i].result = fast->parts[i].result;
        multi_check_keep_receipt(&multi->parts[i], request_action(&multi->requests[i]),
                                 &fast->decisions[i]);
        multi_check_consider(multi, i, &fast->decisions[i]);
    }
}
