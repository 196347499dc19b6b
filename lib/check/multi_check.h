/* The steps of an all-or-nothing check over several policies: run a part, roll back, choose the
 * decision to report, and count. check_all.c runs them on the stack when this host can decide
 * alone. pending_check.c runs them in stages when a part must wait.
 */
#pragma once

#include "check/call.h"

/* The state of one request. The request itself is read again from the caller's array. */
struct part {
    size_t first; /* the first part with this policy and key, which is charged for all of them */
    bool is_charged;
    uint64_t fingerprint;
    struct receipt receipt;
    uint64_t credit_milli;
    struct check_result result;
};

struct multi_check {
    const ratemap_request *requests;
    size_t count;
    struct part *parts;
    struct sync_request *sync_requests; /* one per part; NULL while no part may wait */
    struct waiter *waiters;             /* one per part, if there are sync requests */
    ratemap_decision *each;
    ratemap_decision chosen;
    size_t chosen_at; /* `count` until a decision is chosen */
    int64_t delay_ns;
    uint64_t started_client_ban; /* see bans.h */
};

/* As an unsigned number, RATEMAP_NEVER is the longest wait. */
static inline bool is_more_restrictive(const ratemap_decision *a, const ratemap_decision *b)
{
    if (a->allowed != b->allowed)
        return b->allowed;
    return a->allowed ? a->remaining < b->remaining
                      : (uint64_t)a->retry_after_ns > (uint64_t)b->retry_after_ns;
}

/* Remembers what an undo needs. The part's result has been set. */
static inline void multi_check_keep_receipt(struct part *part, enum action action,
                                            const ratemap_decision *decision)
{
    part->is_charged = action == ACTION_CHECK && decision->status == RATEMAP_OK;
    part->receipt.at = part->result.now;
    part->receipt.until = min_u64(part->result.now + (uint64_t)decision->reset_after_ns, INT64_MAX);
    part->receipt.permit = decision->permit.opaque[PERMIT_NUMBER];
}

/* After a denial, only the parts that denied are counted. */
static ALWAYS_INLINE void multi_check_count(const struct view *view, const ratemap_request *request,
                                            uint64_t fingerprint, struct check_result result,
                                            int status)
{
    struct call call = call_init(ACTION_CHECK, BY_CLOCK);

    call.key = request->key;
    call.key_len = request->key_len;
    call.fingerprint = fingerprint;
    if (status != RATEMAP_OK)
        call.receipt.cost = cost_thousandths(request->cost);
    if (result_status(result) == status)
        call_count(view, &call, result);
}

/* Returns a status, which may be RATEMAP_PENDING. An error becomes the chosen decision. */
int multi_check_run_part(struct multi_check *multi, size_t index, enum action action,
                         ratemap_decision *decision);

/* Ends every wait and undoes every charge. */
void multi_check_roll_back(const struct multi_check *multi);

/* The chosen decision is the most restrictive one that was considered since the last restart. */
void multi_check_restart(struct multi_check *multi);
void multi_check_consider(struct multi_check *multi, size_t index,
                          const ratemap_decision *decision);

/* Updates the counters and completes the decisions. */
void multi_check_finish(struct multi_check *multi, int status);

/* Copies the chosen decision to `out`, and any error to all of `each`. Either may be NULL. */
void multi_check_report(const struct multi_check *multi, int status, ratemap_decision *out,
                        ratemap_decision *each);
