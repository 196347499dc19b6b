#include "cluster/check/from_lease.h"

#include "engine/attempt.h"
#include "check/call.h"
#include "cluster/check/decide.h"

/* A notice that is lost only delays: the syncer also goes round the slots by itself. */
static void give_notice(const struct view *view, const struct call *call, uint64_t cost,
                        uint64_t now)
{
    if (!remote_is_linked(view, now))
        return;

    struct request request = remote_request(view, call, PURPOSE_LEASE, cost);
    exchange_post(view->exchange, &request, now);
}

static struct sighting sight(const struct view *view, struct place place)
{
    struct sighting seen = place.slot ? lease_sight(&view->table, place) : (struct sighting){0};

    seen.now = clock_now(&view->timeline.clock);
    return seen;
}

/* What is at hand pays for a forced charge too, but a refusal does not stop one. */
static enum draw draw_for(const struct view *view, const struct call *call, struct sighting seen,
                          uint64_t cost, uint64_t *state)
{
    const struct quota *quota = &view->quota;
    bool may_borrow = call->action == ACTION_CHECK || call->is_trial;

    if (cost == 0)
        return lease_is_known(quota, seen) && lease_at_hand(seen) > 0 ? DRAW_SPENT : DRAW_UNKNOWN;

    enum draw draw =
        lease_draw(quota, seen, cost, may_borrow ? quota->sharing.overdraft_milli : 0, state);
    if (draw != DRAW_SPENT && call->action == ACTION_CHARGE)
        return DRAW_UNKNOWN;
    if (cost > quota->capacity_milli && call->action != ACTION_CHARGE)
        return DRAW_REFUSED;
    return draw == DRAW_ON_CREDIT && !remote_is_linked(view, seen.now) ? DRAW_UNKNOWN : draw;
}

static bool commit_draw(const struct view *view, const struct call *call, struct place place,
                        uint64_t state, uint64_t cost)
{
    bool notifies = lease_needs_notice(state);
    int64_t balance = lease_balance(state);

    if (balance < 0)
        lease_write_name(&view->table, place, key_name_of(call->key, call->key_len));
    if (!pair_swap(place.slot, place.seen,
                   (struct pair){place.seen.tag, notifies ? state | LEASE_ASKED : state}))
        return false;
    if (balance < 0)
        shared_add(&view->block->leases.overdrawn_milli, min_u64(cost, (uint64_t)-balance));
    return true;
}

struct outcome leased_decide(const struct view *view, const struct call *call, uint64_t cost,
                             ratemap_decision *out)
{
    struct place place = table_find(&view->table, call->fingerprint);

    for (unsigned failures = 0;; place = table_find(&view->table, call->fingerprint)) {
        struct sighting seen = sight(view, place);
        uint64_t state = 0;
        enum draw draw = draw_for(view, call, seen, cost, &state);
        bool writes = draw != DRAW_REFUSED && cost > 0 && call->action != ACTION_PEEK;

        if (draw == DRAW_UNKNOWN)
            return PENDING;
        if (writes && !place.slot) {
            if (!lease_place(&view->table, call->fingerprint).slot)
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
            leased_explain(view, seen, cost, draw != DRAW_REFUSED, out);
        if (writes && lease_needs_notice(state)) /* last, or the refill could spoil `out` */
            give_notice(view, call, cost, seen.now);
        if (draw == DRAW_REFUSED)
            return (struct outcome){.flags = OUTCOME_DENIED, .now = seen.now};
        return (struct outcome){.flags = OUTCOME_DRAWN,
                                .now = draw == DRAW_SPENT ? seen.expires_ns : 0};
    }
}

/* Once its lease has ended, a token can only cancel credit. */
void leased_return(const struct view *view, uint64_t fingerprint, uint64_t cost, uint64_t until)
{
    for (struct place place; (place = table_find(&view->table, fingerprint)).slot;) {
        struct sighting seen = sight(view, place);
        int64_t before = lease_balance(seen.state),
                after = before + (int64_t)min_u64(cost, LEASE_BALANCE_MAX);

        if (seen.now >= until && after > 0)
            after = before > 0 ? before : 0;
        if (pair_swap(place.slot, place.seen,
                      (struct pair){place.seen.tag, lease_with_balance(seen.state, after)}))
            return;
    }
}
