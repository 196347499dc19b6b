#include "check/permits.h"

#include "check/waiters.h"
#include "handle/map.h"

static bool asks_to_own(const struct call *call)
{
    return (call->flags & RATEMAP_OWNED) && call->action == ACTION_CHECK &&
           call->timing != AS_GIVEN && call->receipt.cost > 0;
}

bool permits_begin_owned(const struct view *view, struct call *call, struct ownership *ownership)
{
    const struct owner *owner = &call->policy->map->owner;
    uint64_t number = owner->number;

    if (!asks_to_own(call) || !view->owners.area)
        return true;
    if (unlikely(number == 0))
        return clock_now(&view->policy_clock.clock) < owner->retry_ns;
    *ownership = (struct ownership){&view->owners, number, .policy = policy_id(view->salt)};
    call->ownership = ownership;
    return true;
}

static void finish_ownership(const struct view *view, struct call *call, struct check_result result)
{
    struct slot_ref claim = call->ownership ? call->ownership->claim : (struct slot_ref){0};

    call->ownership = NULL;
    if (result.error ||
        (result.flags & (RESULT_DENIED | RESULT_UNFINISHED | RESULT_TABLE_FULL | RESULT_UNLIMITED)))
        owner_cell_free(claim);
    else if (unlikely(!claim.slot) && !view->owners.is_off)
        shared_increment(&view->block->unowned);
}

static void update_owner(const struct view *view, const struct call *call,
                         struct check_result result)
{
    bool is_renewed = call->action == ACTION_RENEW && !(result.flags & RESULT_DENIED);

    owner_table_update(&view->owners, call->receipt.permit,
                       is_renewed ? call->policy->map->owner.number : 0,
                       result.now + view->params.window_ns);
}

struct check_result permits_finish(const struct view *view, struct call *call,
                                   struct check_result result, ratemap_decision *out)
{
    enum action action = call->action;

    if (asks_to_own(call))
        finish_ownership(view, call, result);
    if (result.error || (result.flags & RESULT_UNFINISHED))
        return result;

    if ((action == ACTION_RELEASE || action == ACTION_RENEW || action == ACTION_UNDO) &&
        owner_table_is_used(&view->owners))
        update_owner(view, call, result);
    if ((action == ACTION_PEEK ? !call->precedes_check || (result.flags & RESULT_DENIED)
                               : action == ACTION_CHECK && (result.flags & RESULT_DENIED)) &&
        call_must_reclaim(view, call, result.now))
        return (struct check_result){.flags = RESULT_UNFINISHED | RESULT_NEEDS_RECLAIM};
    return view->waiters ? waiter_apply(view, call, result, out) : result;
}
