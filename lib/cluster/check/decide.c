#include "cluster/check/decide.h"

#include "cluster/check/from_lease.h"
#include "cluster/check/from_syncer.h"
#include "engine/decide.h"

/* The retry time that is reported during an outage, whose real length is unknown. */
#define OUTAGE_RETRY_NS ((int64_t)NS_PER_SECOND)

static void report_unlimited(const struct view *view, ratemap_decision *out)
{
    decision_init(view, true, RATEMAP_REASON_OK, out);
    out->remaining = out->limit;
}

static struct check_result fall_back(const struct view *view, struct call *call, uint64_t cost,
                                     ratemap_decision *out)
{
    enum fallback fallback = view->quota.sharing.fallback;
    struct check_result result = {.now = clock_now(&view->policy_clock.clock)};
    bool can_fit = !is_check_or_peek(call->action) || cost <= view->quota.capacity_milli;

    if (call->action == ACTION_RESET)
        return (struct check_result){.error = RATEMAP_ERR_UNREACHABLE};
    if (can_fit && fallback == FALLBACK_LOCAL) {
        result = decide_on_host(view->local, call, out);
    } else if (!can_fit ||
               (fallback == FALLBACK_DENY && is_check_or_peek(call->action) && cost > 0)) {
        result.flags = RESULT_DENIED;
        if (out) {
            decision_init(view, false, RATEMAP_REASON_TOO_COSTLY, out);
            out->retry_after_ns = RATEMAP_NEVER;
        }
    } else if (out) {
        report_unlimited(view, out);
    }
    if (!can_fit || (result.flags & RESULT_UNFINISHED))
        return result;

    if (out && out->retry_after_ns == RATEMAP_NEVER)
        out->retry_after_ns = out->more_after_ns = OUTAGE_RETRY_NS;
    if (out)
        out->reason = RATEMAP_REASON_UNREACHABLE;
    result.flags |= RESULT_FALLBACK;
    return result;
}

/* If Redis is up, only overload has kept the answer away. A client can cause that with a flood of
 * new keys, which must not give an exhausted key a fresh allowance. */
static struct check_result decide_without_reply(const struct view *view, struct call *call,
                                                uint64_t cost, ratemap_decision *out)
{
    bool may_be_known =
        sharing_is_leased(&view->quota.sharing) && is_check_or_peek(call->action) && cost > 0 &&
        key_digest_is_available &&
        leader_has_redis(view->mailbox->leader_state, clock_now(&view->policy_clock.clock));
    struct check_result result =
        may_be_known ? lease_deny_if_exhausted(view, call, cost, out) : PENDING;

    return result.flags & RESULT_PENDING ? fall_back(view, call, cost, out) : result;
}

static struct check_result ask_redis(const struct view *view, struct call *call, uint64_t cost,
                                     ratemap_decision *out)
{
    if (!cluster_is_reachable(view, clock_now(&view->policy_clock.clock)) ||
        (call->is_unawaited && !cluster_post(view, call, cost)) ||
        (call->sync_request && !cluster_send(view, call, cost)))
        return decide_without_reply(view, call, cost, out);
    if (out)
        report_unlimited(view, out);
    return call->is_unawaited ? (struct check_result){.flags = RESULT_FROM_SYNCER} : PENDING;
}

static struct check_result collect_reply(const struct view *view, struct call *call, uint64_t cost,
                                         ratemap_decision *out)
{
    struct mailbox_reply reply;

    if (!sync_request_collect(call->sync_request, &reply))
        return PENDING;
    if (reply.verdict == REPLY_UNREACHABLE)
        return decide_without_reply(view, call, cost, out);
    if (call->refunded)
        *call->refunded += (double)subtract_or_zero(cost, reply.unrefunded) / 1000;
    return cluster_read_reply(view, &reply, out);
}

struct check_result cluster_decide(const struct view *view, struct call *call,
                                   ratemap_decision *out)
{
    uint64_t cost = quota_cost(&view->quota, call->receipt.cost);
    bool is_leased = sharing_is_leased(&view->quota.sharing);
    struct check_result result = PENDING;

    if (call->sync_request && call->sync_request->serial != 0)
        return collect_reply(view, call, cost, out);

    switch (call->action) {
    case ACTION_CHECK:
    case ACTION_PEEK:
    case ACTION_CHARGE:
        result = is_leased ? lease_decide(view, call, cost, out) : PENDING;
        break;
    case ACTION_RESET:
        if (decide_on_host(view->local, call, NULL).flags & RESULT_UNFINISHED)
            return UNFINISHED;
        break;
    case ACTION_REFUND:
        break;
    case ACTION_RETURN:
        if (is_leased)
            lease_return_tokens(view, call->fingerprint, cost, call->receipt.at);
        return (struct check_result){0};
    default:
        return decide_on_host(view->local, call, out);
    }
    return result.flags & RESULT_PENDING ? ask_redis(view, call, cost, out) : result;
}
