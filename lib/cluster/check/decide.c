#include "cluster/check/decide.h"

#include "check/call.h"
#include "cluster/check/from_lease.h"

/* Nobody knows how long an outage will last. */
#define OUTAGE_RETRY_NS ((int64_t)NS_PER_SECOND)

static bool only_asks(const struct call *call)
{
    return call->action == ACTION_CHECK || call->action == ACTION_PEEK;
}

static struct check_result decide_locally(const struct view *view, struct call *call,
                                          ratemap_decision *out)
{
    return call_decide_here(view->local, call, out);
}

static void report_open(const struct view *view, ratemap_reason reason, ratemap_decision *out)
{
    decision_init(view, true, reason, out);
    out->remaining = out->limit;
}

static struct check_result fall_back(const struct view *view, struct call *call, uint64_t cost,
                                     ratemap_decision *out)
{
    enum fallback fallback = view->quota.sharing.fallback;
    struct check_result outcome = {.now = clock_now(&view->policy_clock.clock)};
    bool can_fit = !only_asks(call) || cost <= view->quota.capacity_milli;

    if (call->action == ACTION_RESET)
        return (struct check_result){.error = RATEMAP_ERR_UNREACHABLE};
    if (can_fit && fallback == FALLBACK_LOCAL) {
        outcome = decide_locally(view, call, out);
    } else if (!can_fit || (fallback == FALLBACK_DENY && only_asks(call) && cost > 0)) {
        outcome.flags = RESULT_DENIED;
        if (out) {
            decision_init(view, false, RATEMAP_REASON_TOO_COSTLY, out);
            out->retry_after_ns = RATEMAP_NEVER;
        }
    } else if (out) {
        report_open(view, RATEMAP_REASON_OK, out);
    }
    if (!can_fit || (outcome.flags & RESULT_UNFINISHED))
        return outcome;

    if (out && out->retry_after_ns == RATEMAP_NEVER)
        out->retry_after_ns = out->more_after_ns = OUTAGE_RETRY_NS;
    if (out)
        out->reason = RATEMAP_REASON_UNREACHABLE;
    outcome.flags |= RESULT_FALLBACK;
    return outcome;
}

static struct check_result follow_answer(const struct view *view,
                                         const struct mailbox_reply *answer, ratemap_decision *out)
{
    bool is_admitted = answer->verdict == REPLY_ADMITTED;

    if (out) {
        decision_init(view, is_admitted,
                      is_admitted                               ? RATEMAP_REASON_OK
                      : answer->retry_after_ns == RATEMAP_NEVER ? RATEMAP_REASON_TOO_COSTLY
                                                                : RATEMAP_REASON_LIMIT,
                      out);
        out->remaining = answer->remaining;
        out->debt = answer->debt;
        out->retry_after_ns = answer->retry_after_ns;
        out->reset_after_ns = answer->reset_after_ns;
        out->more_after_ns = answer->more_after_ns;
        out->delay_ns = answer->delay_ns;
    }
    return (struct check_result){
        .flags = RESULT_FROM_SYNCER | (is_admitted ? 0U : RESULT_DENIED) |
                 (answer->delay_ns > 0 ? RESULT_DELAYED : 0U),
        .now = answer->answered_ns,
    };
}

struct mailbox_request cluster_make_request(const struct view *view, const struct call *call,
                                            enum sync_op op, uint64_t cost)
{
    return (struct mailbox_request){view->block_offset, op, cost, call->fingerprint,
                                    .name = key_digest_of(call->key, call->key_len)};
}

static bool send_sync_request(const struct view *view, const struct call *call, uint64_t cost)
{
    static const enum sync_op ops[] = {
        [ACTION_CHECK] = SYNC_CHECK,   [ACTION_PEEK] = SYNC_PEEK,   [ACTION_CHARGE] = SYNC_CHARGE,
        [ACTION_REFUND] = SYNC_REFUND, [ACTION_RESET] = SYNC_RESET,
    };

    call->sync_request->request = cluster_make_request(view, call, ops[call->action], cost);
    if (!sync_request_send(call->sync_request, view->mailbox, view->timeout_ns))
        return false;
    if (call->action == ACTION_CHECK)
        shared_increment(&view->block->leases.waited);
    return true;
}

static struct check_result ask(const struct view *view, struct call *call, uint64_t cost,
                               ratemap_decision *out)
{
    if (!cluster_is_reachable(view, clock_now(&view->policy_clock.clock)) ||
        (call->sync_request && !send_sync_request(view, call, cost)))
        return fall_back(view, call, cost, out);
    if (out)
        report_open(view, RATEMAP_REASON_OK, out);
    return PENDING;
}

static struct check_result collect(const struct view *view, struct call *call, uint64_t cost,
                                   ratemap_decision *out)
{
    struct mailbox_reply answer;

    if (!sync_request_collect(call->sync_request, &answer))
        return PENDING;
    return answer.verdict == REPLY_UNREACHABLE ? fall_back(view, call, cost, out)
                                               : follow_answer(view, &answer, out);
}

struct check_result cluster_decide(const struct view *view, struct call *call,
                                   ratemap_decision *out)
{
    uint64_t cost = quota_cost(&view->quota, call->terms.cost);
    bool is_leased = sharing_is_leased(&view->quota.sharing);
    struct check_result outcome = PENDING;

    if (call->sync_request && call->sync_request->serial != 0)
        return collect(view, call, cost, out);

    switch (call->action) {
    case ACTION_CHECK:
    case ACTION_PEEK:
    case ACTION_CHARGE:
        outcome = is_leased ? lease_decide(view, call, cost, out) : PENDING;
        break;
    case ACTION_RESET:
        if (decide_locally(view, call, NULL).flags & RESULT_UNFINISHED)
            return (struct check_result){.flags = RESULT_UNFINISHED};
        break;
    case ACTION_REFUND:
        break;
    case ACTION_RETURN:
        if (is_leased)
            lease_return_tokens(view, call->fingerprint, cost, call->terms.at);
        return (struct check_result){0};
    default:
        return decide_locally(view, call, out);
    }
    return outcome.flags & RESULT_PENDING ? ask(view, call, cost, out) : outcome;
}
