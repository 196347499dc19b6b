#include "check/multi_check.h"

#include "engine/fill_decision.h"

static struct call call_for(const struct joint *joint, size_t index, enum action action)
{
    const ratemap_request *request = &joint->requests[index];
    const struct part *part = &joint->parts[joint->parts[index].leader];
    enum timing timing = request->flags & RATEMAP_AT ? AS_GIVEN : BY_CLOCK;
    struct call call =
        call_blank(action, action == ACTION_UNDO || action == ACTION_RETURN ? AS_LATEST : timing);

    call.policy = request->policy;
    call.is_trial = true;
    call.key = request->key;
    call.key_len = request->key_len;
    call.fingerprint = part->fingerprint;
    call.given_ns = request->now_ns;
    call.terms = part->receipt;
    call.errand = joint->errands ? &joint->errands[index] : NULL;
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

void joint_restart(struct joint *joint)
{
    joint->chosen_at = joint->count;
    joint->delay_ns = 0;
}

void joint_consider(struct joint *joint, size_t index, const ratemap_decision *decision)
{
    if (joint->chosen_at == joint->count || outranks(decision, &joint->chosen) ||
        (index < joint->chosen_at && !outranks(&joint->chosen, decision))) {
        joint->chosen = *decision;
        joint->chosen_at = index;
    }
    if (decision->delay_ns > joint->delay_ns)
        joint->delay_ns = decision->delay_ns;
    if (joint->each)
        joint->each[index] = *decision;
}

int joint_run_part(struct joint *joint, size_t index, enum action action,
                   ratemap_decision *decision)
{
    struct part *part = &joint->parts[index];
    struct call call = call_for(joint, index, action);

    part->outcome = call_start(&call, decision);
    if (part->outcome.error)
        report_error(call.policy, part->outcome.error, &joint->chosen);
    if (part->outcome.error || (part->outcome.flags & OUTCOME_PENDING))
        return outcome_status(part->outcome);

    part->receipt.at = part->outcome.now;
    part->receipt.until =
        min_u64(part->outcome.now + (uint64_t)decision->reset_after_ns, INT64_MAX);
    part->receipt.permit = decision->permit.opaque[PERMIT_NUMBER];
    return decision->status;
}

void joint_undo_part(const struct joint *joint, size_t index)
{
    uint32_t flags = joint->parts[index].outcome.flags;
    struct call call = call_for(joint, index, flags & OUTCOME_DRAWN ? ACTION_RETURN : ACTION_UNDO);

    if (joint->parts[index].leader != index || (flags & (OUTCOME_WOULD_DENY | OUTCOME_TABLE_FULL)))
        return;
    if (call.errand && (flags & OUTCOME_ANSWERED))
        errand_undo(call.errand);
    else
        call_start(&call, NULL);
}

/* After a denial only those that denied have decided anything. */
static void count_part(const struct joint *joint, size_t index, int status)
{
    struct outcome outcome = joint->parts[index].outcome;
    struct call call = call_for(joint, index, ACTION_CHECK);

    if (joint->parts[index].leader != index || outcome_status(outcome) != status)
        return;
    urcu_bp_read_lock();
    const struct view *view = atomic_load(&call.policy->view);
    if (view)
        call_count(view, &call, outcome);
    urcu_bp_read_unlock();
}

void joint_conclude(struct joint *joint, int status)
{
    for (size_t i = 0; i < joint->count; i++) {
        count_part(joint, i, status);
        if (joint->each)
            joint->each[i] = joint->each[joint->parts[i].leader];
    }
    if (status == RATEMAP_OK)
        joint->chosen.delay_ns = joint->delay_ns;
}
