#include "check/multi_check.h"

#include "engine/fill_decision.h"

static struct call call_for(const struct multi_check *multi, size_t index, enum action action)
{
    const ratemap_request *request = &multi->requests[index];
    const struct part *part = &multi->parts[multi->parts[index].leader];
    enum timing timing = request->flags & RATEMAP_AT ? AS_GIVEN : BY_CLOCK;
    struct call call =
        call_init(action, action == ACTION_UNDO || action == ACTION_RETURN ? AS_LATEST : timing);

    call.policy = request->policy;
    call.is_trial = true;
    call.key = request->key;
    call.key_len = request->key_len;
    call.fingerprint = part->fingerprint;
    call.given_ns = request->now_ns;
    call.terms = part->receipt;
    call.sync_request = multi->sync_requests ? &multi->sync_requests[index] : NULL;
    return call;
}

/* Never is the longest. */
static uint64_t wait_of(const ratemap_decision *decision)
{
    return (uint64_t)decision->retry_after_ns;
}

static bool outranks(const ratemap_decision *a, const ratemap_decision *b)
{
    if (a->allowed != b->allowed)
        return b->allowed;
    return a->allowed ? a->remaining < b->remaining : wait_of(a) > wait_of(b);
}

void multi_check_restart(struct multi_check *multi)
{
    multi->chosen_at = multi->count;
    multi->delay_ns = 0;
}

void multi_check_consider(struct multi_check *multi, size_t index, const ratemap_decision *decision)
{
    if (multi->chosen_at == multi->count || outranks(decision, &multi->chosen) ||
        (index < multi->chosen_at && !outranks(&multi->chosen, decision))) {
        multi->chosen = *decision;
        multi->chosen_at = index;
    }
    if (decision->delay_ns > multi->delay_ns)
        multi->delay_ns = decision->delay_ns;
    if (multi->each)
        multi->each[index] = *decision;
}

int multi_check_run_part(struct multi_check *multi, size_t index, enum action action,
                         ratemap_decision *decision)
{
    struct part *part = &multi->parts[index];
    struct call call = call_for(multi, index, action);

    part->outcome = call_start(&call, decision);
    if (part->outcome.error)
        decision_set_error(call.policy, part->outcome.error, &multi->chosen);
    if (part->outcome.error || (part->outcome.flags & RESULT_PENDING))
        return result_status(part->outcome);

    part->receipt.at = part->outcome.now;
    part->receipt.until =
        min_u64(part->outcome.now + (uint64_t)decision->reset_after_ns, INT64_MAX);
    part->receipt.permit = decision->permit.opaque[PERMIT_NUMBER];
    return decision->status;
}

void multi_check_undo_part(const struct multi_check *multi, size_t index)
{
    uint32_t flags = multi->parts[index].outcome.flags;
    struct call call =
        call_for(multi, index, flags & RESULT_FROM_LEASE ? ACTION_RETURN : ACTION_UNDO);

    if (multi->parts[index].leader != index || (flags & (RESULT_WOULD_DENY | RESULT_TABLE_FULL)))
        return;
    if (call.sync_request && (flags & RESULT_FROM_SYNCER))
        sync_request_undo(call.sync_request);
    else
        call_start(&call, NULL);
}

/* After a denial only those that denied have decided anything. */
static void count_part(const struct multi_check *multi, size_t index, int status)
{
    struct check_result outcome = multi->parts[index].outcome;
    struct call call = call_for(multi, index, ACTION_CHECK);

    if (multi->parts[index].leader != index || result_status(outcome) != status)
        return;
    urcu_bp_read_lock();
    const struct view *view = atomic_load(&call.policy->view);
    if (view)
        call_count(view, &call, outcome);
    urcu_bp_read_unlock();
}

void multi_check_finish(struct multi_check *multi, int status)
{
    for (size_t i = 0; i < multi->count; i++) {
        count_part(multi, i, status);
        if (multi->each)
            multi->each[i] = multi->each[multi->parts[i].leader];
    }
    if (status == RATEMAP_OK)
        multi->chosen.delay_ns = multi->delay_ns;
}
