/* All or nothing: peek at every request, then charge each in turn, and undo the charges if another
 * caller has got to one of them first.
 *
 * Each charge is an ordinary check, so no limit is exceeded, and an undo takes back no more than
 * time can have left of its own. A state has no room to say whose charges it holds, so an undo
 * cannot tell if a reset or a refund has been there first. A request that is plainly denied never
 * gets as far as charging. As soon as a part turns out to need Redis, affair.c starts over.
 */
#include "engine/fill_decision.h"
#include "cluster/check/tickets.h"

static uint64_t rounded_cost(ratemap_policy *policy, uint64_t milli)
{
    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    uint64_t grain = view ? view->params.grain_milli : 1;
    urcu_bp_read_unlock();
    return divide_up(milli, grain) * grain;
}

static int prepare_part(struct joint *joint, size_t index)
{
    const ratemap_request *request = &joint->requests[index];
    struct part *part = &joint->parts[index];
    struct call call;

    int status = call_prepare_request(&call, request);
    if (status < 0)
        return status;

    *part = (struct part){.fingerprint = call.fingerprint, .receipt.cost = call.terms.cost};
    while (joint->requests[part->leader].policy != request->policy ||
           joint->parts[part->leader].fingerprint != part->fingerprint)
        part->leader++;
    if (part->leader != index) {
        uint64_t *total = &joint->parts[part->leader].receipt.cost;
        *total =
            rounded_cost(request->policy, *total) + rounded_cost(request->policy, call.terms.cost);
    }
    return RATEMAP_OK;
}

static int fail_part(struct joint *joint, size_t index, int status)
{
    report_error(joint->requests[index].policy, status, &joint->chosen);
    return status;
}

static int run_part(struct joint *joint, size_t index, enum action action)
{
    ratemap_decision decision;
    int status = joint_run_part(joint, index, action, &decision);

    if (status >= 0)
        joint_consider(joint, index, &decision);
    return status;
}

/* Peeks at all but `skipped`. A follower is peeked at too, as it may bring a time of its own. Redis
 * is spared a request that is denied anyway. */
static int peek_all(struct joint *joint, size_t skipped)
{
    bool needs_redis = false;

    for (size_t i = 0; i < joint->count; i++) {
        int status = i == skipped ? RATEMAP_OK : run_part(joint, i, ACTION_PEEK);
        if (status < 0)
            return status;
        needs_redis |= status == RATEMAP_PENDING;
    }
    return needs_redis && joint->chosen.allowed ? RATEMAP_PENDING : joint->chosen.status;
}

static void undo_before(const struct joint *joint, size_t end)
{
    for (size_t i = 0; i < end; i++)
        joint_undo_part(joint, i);
}

static int charge_all(struct joint *joint)
{
    joint_restart(joint);
    for (size_t i = 0; i < joint->count; i++) {
        int status = joint->parts[i].leader == i ? run_part(joint, i, ACTION_CHECK) : RATEMAP_OK;
        if (status != RATEMAP_OK) {
            undo_before(joint, i);
            return status == RATEMAP_DENIED ? peek_all(joint, i) : status;
        }
    }
    return RATEMAP_OK;
}

static bool may_wait(const struct joint *joint)
{
    for (size_t i = 0; i < joint->count; i++) {
        if (joint->requests[i].flags & RATEMAP_NOWAIT)
            return false;
    }
    return true;
}

static NEVER_INLINE int check_with_redis(struct joint *joint)
{
    struct affair *affair = affair_begin(joint);
    if (!affair)
        return fail_part(joint, 0, RATEMAP_ERR_MEMORY);

    int status;
    while ((status = affair_advance(affair)) == RATEMAP_PENDING && may_wait(joint))
        affair_await(affair);

    ratemap_ticket ticket = status == RATEMAP_PENDING ? tickets_issue(affair) : (ratemap_ticket){0};
    if (status == RATEMAP_PENDING && !ticket.opaque)
        return fail_part(joint, 0, RATEMAP_ERR_MEMORY);
    affair_report(affair, status, ticket, &joint->chosen, joint->each);
    if (status != RATEMAP_PENDING)
        affair_free(affair);
    return status;
}

/* Nobody could poll the ticket. It is refused at once, and not only when a lease has run out. */
static bool lacks_out(const ratemap_request *request, bool has_out)
{
    return !has_out && (request->flags & RATEMAP_NOWAIT) && policy_is_cluster(request->policy);
}

static int check_jointly(struct joint *joint, bool has_out)
{
    for (size_t i = 0; i < joint->count; i++) {
        int status = prepare_part(joint, i);
        if (status < 0 || lacks_out(&joint->requests[i], has_out))
            return fail_part(joint, i, status < 0 ? status : RATEMAP_ERR_ARGUMENT);
    }

    int status = joint->count > 1 ? peek_all(joint, joint->count) : RATEMAP_OK;
    if (status == RATEMAP_OK)
        status = charge_all(joint);
    if (status == RATEMAP_PENDING)
        return has_out || may_wait(joint) ? check_with_redis(joint)
                                          : fail_part(joint, 0, RATEMAP_ERR_ARGUMENT);
    if (status >= 0)
        joint_conclude(joint, status);
    return status;
}

static NEVER_INLINE int check_several(const ratemap_request *requests, size_t count,
                                      ratemap_decision *out, ratemap_decision *each)
{
    struct part parts[RATEMAP_REQUESTS_MAX];
    struct joint joint = {requests, count, parts, NULL, each, {.status = RATEMAP_ERR_ARGUMENT},
                          count,    0};
    bool is_valid = requests && count >= 1 && count <= RATEMAP_REQUESTS_MAX;
    int status = is_valid ? check_jointly(&joint, out != NULL) : RATEMAP_ERR_ARGUMENT;

    for (size_t i = 0; status < 0 && each && requests && i < count; i++)
        report_error(requests[i].policy, status, &each[i]);
    if (out)
        *out = joint.chosen;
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

    table_hint_prefetch(&call.policy->table, call.fingerprint, ALSO_AWAY);
    call.key_len |= EXPRESS_NOWAIT;
    int status = call_express(&call, out);
    if (unlikely(status == RATEMAP_PENDING))
        return check_several(requests, count, out, each);
    if (each)
        *each = *out;
    return status;
}
