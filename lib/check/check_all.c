/* ratemap_check_all, which charges all of its requests or none. It peeks at every request, charges
 * each in turn, and rolls back if another caller has used up one of the limits in between.
 *
 * Each charge is an ordinary check, so no limit is exceeded. An undo takes back only the part of
 * its own charge that can still count. A state does not record whose charges it holds, so an undo
 * cannot tell whether a reset or a refund came first. A request that the peek denies is never
 * charged. Most checks finish in multi_fast_path.c. As soon as a part must wait for Redis or a
 * permit, the check starts again in pending_check.c.
 */
#include "check/fast_path.h"
#include "check/multi_fast_path.h"
#include "check/tickets.h"

static uint64_t add_rounded_costs(ratemap_policy *policy, uint64_t a_milli, uint64_t b_milli)
{
    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    uint64_t grain = view ? view->params.grain_milli : 1;
    urcu_bp_read_unlock();
    return (divide_up(a_milli, grain) + divide_up(b_milli, grain)) * grain;
}

static int prepare_part(struct multi_check *multi, size_t index)
{
    const ratemap_request *request = &multi->requests[index];
    struct part *part = &multi->parts[index];
    struct call call;

    int status = call_prepare_request(&call, request);
    if (status < 0)
        return status;

    *part = (struct part){.fingerprint = call.fingerprint, .receipt.cost = call.receipt.cost};
    while (multi->requests[part->first].policy != request->policy ||
           multi->parts[part->first].fingerprint != part->fingerprint ||
           request_action(&multi->requests[part->first]) != request_action(request))
        part->first++;

    uint64_t *total = &multi->parts[part->first].receipt.cost;
    if (part->first != index)
        *total = add_rounded_costs(request->policy, *total, call.receipt.cost);
    return RATEMAP_OK;
}

static int fail_part(struct multi_check *multi, size_t index, int status)
{
    decision_set_error(multi->requests[index].policy, status, &multi->chosen);
    return status;
}

static int run_part(struct multi_check *multi, size_t index, enum action action)
{
    ratemap_decision decision;
    int status = multi_check_run_part(multi, index, action, &decision);

    if (status >= 0)
        multi_check_consider(multi, index, &decision);
    return status;
}

/* Peeks at every part except `skipped`, including duplicates, which may give a time of their own.
 * If any part denies, none waits. */
static int peek_all(struct multi_check *multi, size_t skipped)
{
    bool must_wait = false;

    for (size_t i = 0; i < multi->count; i++) {
        int status = i == skipped ? RATEMAP_OK : run_part(multi, i, ACTION_PEEK);
        if (status < 0)
            return status;
        must_wait |= status == RATEMAP_PENDING;
    }
    return must_wait && multi->chosen.allowed ? RATEMAP_PENDING : multi->chosen.status;
}

static int charge_all(struct multi_check *multi, const struct fast_check *fast)
{
    multi_check_restart(multi);
    multi_check_adopt(multi, fast);
    for (size_t i = fast->charged; i < multi->count; i++) {
        enum action action = request_action(&multi->requests[i]);
        int status = multi->parts[i].first == i ? run_part(multi, i, action) : RATEMAP_OK;
        if (status != RATEMAP_OK) {
            multi_check_roll_back(multi);
            return status == RATEMAP_DENIED ? peek_all(multi, i) : status;
        }
    }
    return RATEMAP_OK;
}

static bool may_wait(const struct multi_check *multi)
{
    for (size_t i = 0; i < multi->count; i++) {
        if (multi->requests[i].flags & RATEMAP_NOWAIT)
            return false;
    }
    return true;
}

static NEVER_INLINE int check_and_wait(struct multi_check *multi)
{
    struct pending_check *pending = pending_check_begin(multi);
    if (!pending)
        return fail_part(multi, 0, RATEMAP_ERR_MEMORY);

    int status;
    while ((status = pending_check_advance(pending)) == RATEMAP_PENDING && may_wait(multi))
        pending_check_await(pending);

    ratemap_ticket ticket =
        status == RATEMAP_PENDING ? tickets_issue(pending) : (ratemap_ticket){0};
    if (status == RATEMAP_PENDING && !ticket.opaque)
        return fail_part(multi, 0, RATEMAP_ERR_MEMORY);
    pending_check_report(pending, status, ticket, &multi->chosen, multi->each);
    if (status != RATEMAP_PENDING)
        pending_check_free(pending);
    return status;
}

/* Without `out`, the caller could not receive a ticket. That is rejected on every call, so that the
 * mistake does not stay hidden until a request must wait. */
static bool cannot_return_ticket(const ratemap_request *request, bool has_out)
{
    return !has_out && (request->flags & RATEMAP_NOWAIT) && policy_may_wait(request->policy);
}

static int check_all_or_nothing(struct multi_check *multi, const struct fast_check *fast,
                                bool has_out)
{
    for (size_t i = 0; i < multi->count; i++) {
        int status = prepare_part(multi, i);
        if (status < 0 ||
            (fast->charged == 0 && cannot_return_ticket(&multi->requests[i], has_out)))
            return fail_part(multi, i, status < 0 ? status : RATEMAP_ERR_ARGUMENT);
    }

    int status =
        multi->count > 1 && fast->charged == 0 ? peek_all(multi, multi->count) : RATEMAP_OK;
    if (status == RATEMAP_OK)
        status = charge_all(multi, fast);
    if (status == RATEMAP_PENDING)
        return has_out || may_wait(multi) ? check_and_wait(multi)
                                          : fail_part(multi, 0, RATEMAP_ERR_ARGUMENT);
    if (status >= 0)
        multi_check_finish(multi, status);
    return status;
}

static NEVER_INLINE int slow_path(const struct fast_check *fast, const ratemap_request *requests,
                                  size_t count, ratemap_decision *out, ratemap_decision *each)
{
    struct part parts[RATEMAP_REQUESTS_MAX];
    struct multi_check multi = {
        requests,          count, parts, .each = each, .chosen.status = RATEMAP_ERR_ARGUMENT,
        .chosen_at = count};
    bool is_valid = requests && count >= 1 && count <= RATEMAP_REQUESTS_MAX;
    int status = is_valid ? check_all_or_nothing(&multi, fast, out != NULL) : RATEMAP_ERR_ARGUMENT;

    multi_check_report(&multi, status, out, each);
    return status;
}

static NEVER_INLINE int check_several(const ratemap_request *requests, size_t count,
                                      ratemap_decision *out, ratemap_decision *each)
{
    struct fast_check fast;
    int status = multi_check_try_fast(&fast, requests, count, out, each);

    return likely(status != RATEMAP_PENDING) ? status
                                             : slow_path(&fast, requests, count, out, each);
}

/* Most requests have one policy. They take the fast path unless they must wait. */
FLATTEN int ratemap_check_all(const ratemap_request *requests, size_t count, ratemap_decision *out,
                              ratemap_decision *each)
{
    struct call call;

    if (count != 1 || !requests || !out ||
        (requests->flags & (RATEMAP_AT | RATEMAP_CHARGE_LATER)) ||
        call_prepare_request(&call, requests) != RATEMAP_OK)
        return check_several(requests, count, out, each);

    table_hint_prefetch(&call.policy->table, call.fingerprint, BOTH_GROUPS);
    int status = fast_path_run(&call, requests->flags | RATEMAP_NOWAIT, out);
    if (unlikely(status == RATEMAP_PENDING))
        return check_several(requests, count, out, each);
    if (each)
        *each = *out;
    return status;
}
