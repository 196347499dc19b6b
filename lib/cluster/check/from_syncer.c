#include "cluster/check/from_syncer.h"

#include "engine/fill_decision.h"

struct check_result cluster_read_reply(const struct view *view, const struct mailbox_reply *reply,
                                       ratemap_decision *out)
{
    bool is_admitted = reply->verdict == REPLY_ADMITTED;

    if (out) {
        decision_init(view, is_admitted,
                      is_admitted                              ? RATEMAP_REASON_OK
                      : reply->retry_after_ns == RATEMAP_NEVER ? RATEMAP_REASON_TOO_COSTLY
                                                               : RATEMAP_REASON_LIMIT,
                      out);
        out->remaining = reply->remaining;
        out->debt = reply->debt;
        out->retry_after_ns = reply->retry_after_ns;
        out->reset_after_ns = reply->reset_after_ns;
        out->more_after_ns = reply->more_after_ns;
        out->delay_ns = reply->delay_ns;
    }
    return (struct check_result){
        .flags = RESULT_FROM_SYNCER | (is_admitted ? 0U : RESULT_DENIED) |
                 (reply->delay_ns > 0 ? RESULT_DELAYED : 0U),
        .now = reply->answered_ns,
    };
}

struct mailbox_request cluster_make_request(const struct view *view, const struct call *call,
                                            enum sync_op op, uint64_t cost)
{
    return (struct mailbox_request){view->block_offset, op, cost, call->fingerprint,
                                    .name = key_digest_of(call->key, call->key_len)};
}

static const enum sync_op ops[] = {
    [ACTION_CHECK] = SYNC_CHECK,   [ACTION_PEEK] = SYNC_PEEK,   [ACTION_CHARGE] = SYNC_CHARGE,
    [ACTION_REFUND] = SYNC_REFUND, [ACTION_RESET] = SYNC_RESET,
};

bool cluster_post(const struct view *view, const struct call *call, uint64_t cost)
{
    struct mailbox_request request = cluster_make_request(view, call, ops[call->action], cost);

    request.is_unawaited = true;
    return mailbox_post(view->mailbox, &request, view->quota.shares_mailbox, 0) != 0;
}

bool cluster_send(const struct view *view, const struct call *call, uint64_t cost)
{
    call->sync_request->request = cluster_make_request(view, call, ops[call->action], cost);
    call->sync_request->shares_mailbox = view->quota.shares_mailbox;
    if (!sync_request_send(call->sync_request, view->mailbox, view->timeout_ns))
        return false;
    if (call->action == ACTION_CHECK)
        shared_increment(&view->block->leases.waited);
    return true;
}
