#include "check/multi_check.h"

#include "check/bans.h"

static struct call call_for(const struct multi_check *multi, size_t index, enum action action)
{
    const ratemap_request *request = &multi->requests[index];
    const struct part *part = &multi->parts[multi->parts[index].first];
    enum timing timing = request->flags & RATEMAP_AT ? AS_GIVEN : BY_CLOCK;
    struct call call =
        call_init(action, action == ACTION_UNDO || action == ACTION_RETURN ? AS_LATEST : timing);

    call.policy = request->policy;
    call.precedes_check = true;
    call.key = request->key;
    call.key_len = request->key_len;
    call.fingerprint = part->fingerprint;
    call.given_ns = request->now_ns;
    call.receipt = part->receipt;
    call.sync_request = multi->sync_requests ? &multi->sync_requests[index] : NULL;
    call.waiter = multi->sync_requests ? &multi->waiters[index] : NULL;
    call.flags = request->flags;
    return call;
}

void multi_check_restart(struct multi_check *multi)
{
    multi->chosen_at = multi->count;
    multi->delay_ns = 0;
}

void multi_check_consider(struct multi_check *multi, size_t index, const ratemap_decision *decision)
{
    if (multi->chosen_at == multi->count || is_more_restrictive(decision, &multi->chosen) ||
        (index < multi->chosen_at && !is_more_restrictive(&multi->chosen, decision))) {
        multi->chosen = *decision;
        multi->chosen_at = index;
    }
    if (decision->delay_ns > multi->delay_ns)
        multi->delay_ns = decision->delay_ns;
    if (decision->reserved[STARTED_CLIENT_BAN] &&
        (!multi->started_client_ban || multi->chosen_at == index))
        multi->started_client_ban = decision->reserved[STARTED_CLIENT_BAN];
    if (multi->each)
        multi->each[index] = *decision;
}

int multi_check_run_part(struct multi_check *multi, size_t index, enum action action,
                         ratemap_decision *decision)
{
    struct part *part = &multi->parts[index];
    struct call call = call_for(multi, index, action);

    part->result = call_start(&call, decision);
    if (part->result.error)
        decision_set_error(call.policy, part->result.error, &multi->chosen);
    if (part->result.error || (part->result.flags & RESULT_PENDING))
        return result_status(part->result);

    part->credit_milli = call.credit_milli;
    multi_check_keep_receipt(part, action, decision);
    return decision->status;
}

static void undo_part(const struct multi_check *multi, size_t index)
{
    uint32_t flags = multi->parts[index].result.flags;
    struct call call =
        call_for(multi, index, flags & RESULT_FROM_LEASE ? ACTION_RETURN : ACTION_UNDO);

    if (flags & (RESULT_WOULD_DENY | RESULT_TABLE_FULL | RESULT_UNLIMITED))
        return; /* it was admitted without a charge */

    call.credit_milli = multi->parts[index].credit_milli;
    call.receipt.cost = subtract_or_zero(call.receipt.cost, call.credit_milli);
    if (call.sync_request && (flags & RESULT_FROM_SYNCER))
        sync_request_undo(call.sync_request);
    else
        call_start(&call, NULL);
}

void multi_check_roll_back(const struct multi_check *multi)
{
    for (size_t i = 0; i < multi->count; i++) {
        if (multi->sync_requests) {
            sync_request_cancel(&multi->sync_requests[i]);
            waiter_leave(&multi->waiters[i], multi->requests[i].policy);
        }
        if (multi->parts[i].is_charged)
            undo_part(multi, i);
        multi->parts[i].is_charged = false;
    }
}

void multi_check_finish(struct multi_check *multi, int status)
{
    urcu_bp_read_lock();
    for (size_t i = 0; i < multi->count; i++) {
        const struct part *part = &multi->parts[i];
        const struct view *view = atomic_load(&multi->requests[i].policy->view);

        if (view && part->first == i)
            multi_check_count(view, &multi->requests[i], part->fingerprint, part->result, status);
        if (multi->each)
            multi->each[i] = multi->each[part->first];
    }
    urcu_bp_read_unlock();
    if (status == RATEMAP_OK)
        multi->chosen.delay_ns = multi->delay_ns;
    multi->chosen.reserved[STARTED_CLIENT_BAN] = multi->started_client_ban;
}

void multi_check_report(const struct multi_check *multi, int status, ratemap_decision *out,
                        ratemap_decision *each)
{
    for (size_t i = 0; status < 0 && each && multi->requests && i < multi->count; i++)
        decision_set_error(multi->requests[i].policy, status, &each[i]);
    if (out)
        *out = multi->chosen;
}
