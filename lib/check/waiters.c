/* A waiting request has one of the policy's `max_waiters` cells, which holds its key and deadline.
 *
 *   (A) A cell is taken and freed by a CAS, and is also free after its deadline. So no more
 *       requests wait than there are cells, and one that dies or stops loses its cell in time.
 *
 * Nothing else is published through a cell, so any memory order would do.
 */
#include "check/waiters.h"

#include "check/denials.h"
#include "engine/fill_decision.h"
#include "handle/handles.h"
#include "handle/rcu.h"

/* A pause is an eighth of the time waited so far, within these bounds. */
#define PAUSE_MIN_NS NS_PER_MS
#define PAUSE_MAX_NS (20 * NS_PER_MS)

/* A deadline that is too far ahead is corrupt. */
static bool is_taken(uint64_t deadline_ns, uint64_t now)
{
    return deadline_ns - now - 1 < 2 * WAIT_MAX_NS;
}

/* A key may have fewer cells than are free, so one key takes at most half. */
static bool join(const struct view *view, uint64_t fingerprint, uint64_t deadline_ns, uint64_t now,
                 struct waiter *waiter)
{
    struct pair seen = {0, 0};

    waiter->cell = (struct pair){fingerprint, deadline_ns};
    do {
        uint64_t own = 0, free = 0;

        for (uint64_t i = 0; i < view->policy.wait.max_waiters; i++) {
            struct pair cell = pair_load(&view->waiters[i]);

            if (is_taken(cell.state, now)) {
                own += cell.tag == fingerprint;
            } else if (free++ == 0) {
                waiter->index = i;
                seen = cell;
            }
        }
        if (own >= free)
            return false;
    } while (!cas128(&view->waiters[waiter->index], seen, waiter->cell)); /* (A) */
    return true;
}

/* The wait is timed by the kernel's clock, which no damage to the region can stop. */
static bool keeps_waiting(const struct view *view, const struct call *call, uint64_t now)
{
    struct waiter *waiter = call->waiter;
    uint64_t waited_ns = waiter->started_ns ? clock_steady(0) - waiter->started_ns : 0;
    uint64_t left_ns = subtract_or_zero(view->policy.wait.max_wait_ns, waited_ns);

    if (left_ns == 0 ||
        (!waiter_is_waiting(waiter) && !join(view, call->fingerprint, now + left_ns, now, waiter)))
        return false;
    if (!waiter->started_ns)
        waiter->started_ns = clock_steady(0);
    waiter->pause_ns =
        min_u64(min_u64(max_u64(waited_ns / 8, PAUSE_MIN_NS), PAUSE_MAX_NS), left_ns);
    return true;
}

struct check_result waiter_apply(const struct view *view, const struct call *call,
                                 struct check_result result, ratemap_decision *out)
{
    if (!call_is_check(call) || call->timing == AS_GIVEN || view->policy.dry_run)
        return result;
    if (!(result.flags & RESULT_DENIED)) {
        result.flags |= call->waiter && call->waiter->started_ns ? RESULT_DELAYED : 0U;
        return result;
    }

    ratemap_reason reason = denial_reason(view, result.flags, call->receipt.cost);
    if ((reason != RATEMAP_REASON_LIMIT && reason != RATEMAP_REASON_OVERLOADED) ||
        (call->waiter && !keeps_waiting(view, call, result.now)))
        return result;
    if (out)
        decision_init(view, true, RATEMAP_REASON_OK, out);
    return PENDING;
}

void waiter_sleep(const struct waiter *waiter)
{
    struct timespec pause = timespec_of(waiter->pause_ns);

    nanosleep(&pause, NULL);
}

void waiter_leave(struct waiter *waiter, ratemap_policy *policy)
{
    if (!waiter_is_waiting(waiter))
        return;
    waiter->pause_ns = 0;

    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view);
    if (view && view->waiters && waiter->index < view->policy.wait.max_waiters)
        cas128(&view->waiters[waiter->index], waiter->cell, (struct pair){0, 0}); /* (A) */
    urcu_bp_read_unlock();
}

uint64_t waiters_count(const struct view *view, uint64_t now)
{
    uint64_t count = 0;

    for (uint64_t i = 0; view->waiters && i < view->policy.wait.max_waiters; i++)
        count += is_taken(shared_load(&view->waiters[i].state), now);
    return count;
}
