#include "cluster/check/decide.h"

#include "check/call.h"
#include "cluster/check/from_lease.h"

/* Nobody knows how long an outage will last. */
#define OUTAGE_RETRY_NS ((int64_t)NS_PER_SECOND)

static bool only_asks(const struct call *call)
{
    return call->action == ACTION_CHECK || call->action == ACTION_PEEK;
}

static struct outcome decide_locally(const struct view *view, struct call *call,
                                     ratemap_decision *out)
{
    return call_decide_here(view->local, call, out);
}

static void report_open(const struct view *view, ratemap_reason reason, ratemap_decision *out)
{
    report_start(view, true, reason, out);
    out->remaining = out->limit;
}

static struct outcome fall_back(const struct view *view, struct call *call, uint64_t cost,
                                ratemap_decision *out)
{
    enum fallback fallback = view->quota.sharing.fallback;
    struct outcome outcome = {.now = clock_now(&view->timeline.clock)};
    bool can_fit = !only_asks(call) || cost <= view->quota.capacity_milli;

    if (call->action == ACTION_RESET)
        return (struct outcome){.error = RATEMAP_ERR_UNREACHABLE};
    if (can_fit && fallback == FALLBACK_LOCAL) {
        outcome = decide_locally(view, call, out);
    } else if (!can_fit || (fallback == FALLBACK_DENY && only_asks(call) && cost > 0)) {
        outcome.flags = OUTCOME_DENIED;
        if (out) {
            report_start(view, false, RATEMAP_REASON_TOO_COSTLY, out);
            out->retry_after_ns = RATEMAP_NEVER;
        }
    } else if (out) {
        report_open(view, RATEMAP_REASON_OK, out);
    }
    if (!can_fit || (outcome.flags & OUTCOME_UNFINISHED))
        return outcome;

    if (out && out->retry_after_ns == RATEMAP_NEVER)
        out->retry_after_ns = out->more_after_ns = OUTAGE_RETRY_NS;
    if (out)
        out->reason = RATEMAP_REASON_UNREACHABLE;
    outcome.flags |= OUTCOME_FALLBACK;
    return outcome;
}

static struct outcome follow_answer(const struct view *view, const struct answer *answer,
                                    ratemap_decision *out)
{
    bool is_admitted = answer->verdict == VERDICT_ADMITTED;

    if (out) {
        report_start(view, is_admitted,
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
    return (struct outcome){
        .flags = OUTCOME_ANSWERED | (is_admitted ? 0U : OUTCOME_DENIED) |
                 (answer->delay_ns > 0 ? OUTCOME_DELAYED : 0U),
        .now = answer->answered_ns,
    };
}

struct request remote_request(const struct view *view, const struct call *call,
                              enum purpose purpose, uint64_t cost)
{
    return (struct request){view->block_offset, purpose, cost, call->fingerprint,
                            .name = key_name_of(call->key, call->key_len)};
}

static bool send_errand(const struct view *view, const struct call *call, uint64_t cost)
{
    static const enum purpose purposes[] = {
        [ACTION_CHECK] = PURPOSE_CHECK,   [ACTION_PEEK] = PURPOSE_PEEK,
        [ACTION_CHARGE] = PURPOSE_CHARGE, [ACTION_REFUND] = PURPOSE_REFUND,
        [ACTION_RESET] = PURPOSE_RESET,
    };

    call->errand->request = remote_request(view, call, purposes[call->action], cost);
    if (!errand_send(call->errand, view->exchange, view->timeout_ns))
        return false;
    if (call->action == ACTION_CHECK)
        shared_increment(&view->block->leases.waited);
    return true;
}

static struct outcome ask(const struct view *view, struct call *call, uint64_t cost,
                          ratemap_decision *out)
{
    if (!remote_is_linked(view, clock_now(&view->timeline.clock)) ||
        (call->errand && !send_errand(view, call, cost)))
        return fall_back(view, call, cost, out);
    if (out)
        report_open(view, RATEMAP_REASON_OK, out);
    return PENDING;
}

static struct outcome collect(const struct view *view, struct call *call, uint64_t cost,
                              ratemap_decision *out)
{
    struct answer answer;

    if (!errand_collect(call->errand, &answer))
        return PENDING;
    return answer.verdict == VERDICT_UNREACHABLE ? fall_back(view, call, cost, out)
                                                 : follow_answer(view, &answer, out);
}

struct outcome remote_decide(const struct view *view, struct call *call, ratemap_decision *out)
{
    uint64_t cost = quota_cost(&view->quota, call->terms.cost);
    bool is_leased = sharing_is_leased(&view->quota.sharing);
    struct outcome outcome = PENDING;

    if (call->errand && call->errand->serial != 0)
        return collect(view, call, cost, out);

    switch (call->action) {
    case ACTION_CHECK:
    case ACTION_PEEK:
    case ACTION_CHARGE:
        outcome = is_leased ? leased_decide(view, call, cost, out) : PENDING;
        break;
    case ACTION_RESET:
        if (decide_locally(view, call, NULL).flags & OUTCOME_UNFINISHED)
            return (struct outcome){.flags = OUTCOME_UNFINISHED};
        break;
    case ACTION_REFUND:
        break;
    case ACTION_RETURN:
        if (is_leased)
            leased_return(view, call->fingerprint, cost, call->terms.at);
        return (struct outcome){0};
    default:
        return decide_locally(view, call, out);
    }
    return outcome.flags & OUTCOME_PENDING ? ask(view, call, cost, out) : outcome;
}
