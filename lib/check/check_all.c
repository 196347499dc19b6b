/* All or nothing: peek at every request, then charge each in turn, and undo the charges if another
 * caller has got to one of them first.
 *
 * Each charge is an ordinary check, so no limit is exceeded, and an undo takes back no more than
 * time can have left of its own. A state has no room to say whose charges it holds, so an undo
 * cannot tell if a reset or a refund has been there first. A request that is plainly denied never
 * gets as far as charging. As soon as a part turns out to need Redis, affair.c starts over.
 */
#include "check/tickets.h"
#include "engine/fill_decision.h"

static uint64_t rounded_cost(ratemap_policy *policy, uint64_t milli)
{
    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    uint64_t grain = view ? view->params.grain_milli : 1;
    urcu_bp_read_unlock();
    return divide_up(milli, grain) * grain;
}

static int prepare_part(struct multi_check *multi, size_t index)
{
    const ratemap_request *request = &multi->requests[index];
    struct part *part = &multi->parts[index];
    struct call call;

    int status = call_prepare_request(&call, request);
    if (status < 0)
        return status;

    *part = (struct part){.fingerprint = call.fingerprint, .receipt.cost = call.terms.cost};
    while (multi->requests[part->leader].policy != request->policy ||
           multi->parts[part->leader].fingerprint != part->fingerprint)
        part->leader++;
    if (part->leader != index) {
        uint64_t *total = &multi->parts[part->leader].receipt.cost;
        *total =
            rounded_cost(request->policy, *total) + rounded_cost(request->policy, call.terms.cost);
    }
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

/* Peeks at all but `skipped`. A follower is peeked at too, as it may bring a time of its own. Redis
 * is spared a request that is denied anyway. */
static int peek_all(struct multi_check *multi, size_t skipped)
{
    bool needs_redis = false;

    for (size_t i = 0; i < multi->count; i++) {
        int status = i == skipped ? RATEMAP_OK : run_part(multi, i, ACTION_PEEK);
        if (status < 0)
            return status;
        needs_redis |= status == RATEMAP_PENDING;
    }
    return needs_redis && multi->chosen.allowed ? RATEMAP_PENDING : multi->chosen.status;
}

static void undo_before(const struct multi_check *multi, size_t end)
{
    for (size_t i = 0; i < end; i++)
        multi_check_undo_part(multi, i);
}

static int charge_all(struct multi_check *multi)
{
    multi_check_restart(multi);
    for (size_t i = 0; i < multi->count; i++) {
        int status = multi->parts[i].leader == i ? run_part(multi, i, ACTION_CHECK) : RATEMAP_OK;
        if (status != RATEMAP_OK) {
            undo_before(multi, i);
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

static NEVER_INLINE int check_with_redis(struct multi_check *multi)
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

/* Nobody could poll the ticket. It is refused at once, and not only when a lease has run out. */
static bool lacks_out(const ratemap_request *request, bool has_out)
{
    return !has_out && (request->flags & RATEMAP_NOWAIT) && policy_is_cluster(request->policy);
}

static int check_jointly(struct multi_check *multi, bool has_out)
{
    for (size_t i = 0; i < multi->count; i++) {
        int status = prepare_part(multi, i);
        if (status < 0 || lacks_out(&multi->requests[i], has_out))
            return fail_part(multi, i, status < 0 ? status : RATEMAP_ERR_ARGUMENT);
    }

    int status = multi->count > 1 ? peek_all(multi, multi->count) : RATEMAP_OK;
    if (status == RATEMAP_OK)
        status = charge_all(multi);
    if (status == RATEMAP_PENDING)
        return has_out || may_wait(multi) ? check_with_redis(multi)
                                          : fail_part(multi, 0, RATEMAP_ERR_ARGUMENT);
    if (status >= 0)
        multi_check_finish(multi, status);
    return status;
}

static NEVER_INLINE int check_several(const ratemap_request *requests, size_t count,
                                      ratemap_decision *out, ratemap_decision *each)
{
    struct part parts[RATEMAP_REQUESTS_MAX];
    struct multi_check multi = {
        requests, count, parts, NULL, each, {.status = RATEMAP_ERR_ARGUMENT}, count, 0};
    bool is_valid = requests && count >= 1 && count <= RATEMAP_REQUESTS_MAX;
    int status = is_valid ? check_jointly(&multi, out != NULL) : RATEMAP_ERR_ARGUMENT;

    for (size_t i = 0; status < 0 && each && requests && i < count; i++)
        decision_set_error(requests[i].policy, status, &each[i]);
    if (out)
        *out = multi.chosen;
    return status;
}

/* A server's usual request has one policy, and is then a plain check unless it needs Redis. */
FLATTEN int ratemap_check_all(const ratemap_request *requests, size_t count, ratemap_decision *out,
                              ratemap_decision *each)
{
    struct call call;

    if (count != 1 || !requests || !out || (requests->flags & RATEMAP_AT) ||
        call_prepare_request(&call, requests) != RATEMAP_OK)
        return check_several(requests, count, out, each);

    table_hint_prefetch(&call.policy->table, call.fingerprint, BOTH_GROUPS);
    call.key_len |= FAST_PATH_NOWAIT;
    int status = call_fast_path(&call, out);
    if (unlikely(status == RATEMAP_PENDING))
        return check_several(requests, count, out, each);
    if (each)
        *each = *out;
    return status;
}
