#include "cluster/check/from_lease.h"

#include "check/call.h"
#include "cluster/check/decide.h"
#include "engine/attempt.h"

/* A notice that is lost only delays: the syncer also goes round the slots by itself. */
static void give_notice(const struct view *view, const struct call *call, uint64_t cost,
                        uint64_t now)
{
    if (!cluster_is_reachable(view, now))
        return;

    struct mailbox_request request = cluster_make_request(view, call, SYNC_LEASE, cost);
    mailbox_post(view->mailbox, &request, now);
}

static struct lease_snapshot sight(const struct view *view, struct slot_ref place)
{
    struct lease_snapshot seen =
        place.slot ? lease_read(&view->table, place) : (struct lease_snapshot){0};

    seen.now = clock_now(&view->policy_clock.clock);
    return seen;
}

/* What is at hand pays for a forced charge too, but a refusal does not stop one. */
static enum spend_result draw_for(const struct view *view, const struct call *call,
                                  struct lease_snapshot seen, uint64_t cost, uint64_t *state)
{
    const struct quota *quota = &view->quota;
    bool may_borrow = call->action == ACTION_CHECK || call->is_trial;

    if (cost == 0)
        return lease_is_known(quota, seen) && lease_available(seen) > 0 ? SPEND_OK : SPEND_UNKNOWN;

    enum spend_result draw =
        lease_spend(quota, seen, cost, may_borrow ? quota->sharing.overdraft_milli : 0, state);
    if (draw != SPEND_OK && call->action == ACTION_CHARGE)
        return SPEND_UNKNOWN;
    if (cost > quota->capacity_milli && call->action != ACTION_CHARGE)
        return SPEND_DENIED;
    return draw == SPEND_ON_CREDIT && !cluster_is_reachable(view, seen.now) ? SPEND_UNKNOWN : draw;
}

static bool commit_draw(const struct view *view, const struct call *call, struct slot_ref place,
                        uint64_t state, uint64_t cost)
{
    bool notifies = lease_needs_refill(state);
    int64_t balance = lease_balance(state);

    if (balance < 0)
        lease_write_digest(&view->table, place, key_digest_of(call->key, call->key_len));
    if (!cas128(place.slot, place.seen,
                (struct pair){place.seen.tag, notifies ? state | LEASE_ASKED : state}))
        return false;
    if (balance < 0)
        shared_add(&view->block->leases.overdrawn_milli, min_u64(cost, (uint64_t)-balance));
    return true;
}

struct check_result lease_decide(const struct view *view, const struct call *call, uint64_t cost,
                                 ratemap_decision *out)
{
    struct slot_ref place = table_find(&view->table, call->fingerprint);

    for (unsigned failures = 0;; place = table_find(&view->table, call->fingerprint)) {
        struct lease_snapshot seen = sight(view, place);
        uint64_t state = 0;
        enum spend_result draw = draw_for(view, call, seen, cost, &state);
        bool writes = draw != SPEND_DENIED && cost > 0 && call->action != ACTION_PEEK;

        if (draw == SPEND_UNKNOWN)
            return PENDING;
        if (writes && !place.slot) {
            if (!lease_find_or_insert(&view->table, call->fingerprint).slot)
                return PENDING;
            if (!view_is_current(view))
                return UNFINISHED;
            continue;
        }
        if (writes && !commit_draw(view, call, place, state, cost)) {
            back_off(failures++);
            continue;
        }
        seen.state = writes ? state : seen.state;
        if (out)
            lease_fill_decision(view, seen, cost, draw != SPEND_DENIED, out);
        if (writes && lease_needs_refill(state)) /* last, or the refill could spoil `out` */
            give_notice(view, call, cost, seen.now);
        if (draw == SPEND_DENIED)
            return (struct check_result){.flags = RESULT_DENIED, .now = seen.now};
        return (struct check_result){.flags = RESULT_FROM_LEASE,
                                     .now = draw == SPEND_OK ? seen.expires_ns : 0};
    }
}

/* Once its lease has ended, a token can only cancel credit. */
void lease_return_tokens(const struct view *view, uint64_t fingerprint, uint64_t cost,
                         uint64_t until)
{
    for (struct slot_ref place; (place = table_find(&view->table, fingerprint)).slot;) {
        struct lease_snapshot seen = sight(view, place);
        int64_t before = lease_balance(seen.state),
                after = before + (int64_t)min_u64(cost, LEASE_BALANCE_MAX);

        if (seen.now >= until && after > 0)
            after = before > 0 ? before : 0;
        if (cas128(place.slot, place.seen,
                   (struct pair){place.seen.tag, lease_with_balance(seen.state, after)}))
            return;
    }
}
