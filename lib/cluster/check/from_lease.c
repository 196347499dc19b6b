#include "cluster/check/from_lease.h"

/* Losing this request only delays the refill, because the syncer also scans the slots. */
static void request_refill(const struct view *view, const struct call *call, uint64_t cost,
                           uint64_t now)
{
    if (!cluster_is_reachable(view, now))
        return;

    struct mailbox_request request = cluster_make_request(view, call, SYNC_LEASE, cost);
    mailbox_post(view->mailbox, &request, view->quota.shares_mailbox, now);
}

static struct lease_snapshot read_snapshot(const struct view *view, struct slot_ref ref)
{
    struct lease_snapshot seen =
        ref.slot ? lease_read(&view->table, ref) : (struct lease_snapshot){0};

    seen.now = clock_now(&view->policy_clock.clock);
    return seen;
}

/* Only Redis knows a credit's balance. A lease from before an override must first be returned. */
static bool needs_redis_for_record(const struct quota *quota, const struct call *call,
                                   struct lease_snapshot seen)
{
    return (quota->credit.id && call->action == ACTION_PEEK && !call->precedes_check) ||
           (quota->is_override && (seen.state & LEASE_KNOWN) && !lease_is_known(quota, seen));
}

/* A forced charge is never denied. If the available tokens do not cover it, it goes to Redis. */
static enum spend_result plan_spend(const struct view *view, const struct call *call,
                                    struct lease_snapshot seen, uint64_t cost, uint64_t *state)
{
    const struct quota *quota = &view->quota;
    bool may_borrow = call->action == ACTION_CHECK || call->precedes_check;

    if (unlikely(needs_redis_for_record(quota, call, seen)))
        return SPEND_UNKNOWN;
    if (cost == 0)
        return lease_is_known(quota, seen) && lease_available(seen) > 0 ? SPEND_OK : SPEND_UNKNOWN;

    enum spend_result spend =
        lease_spend(quota, seen, cost, may_borrow ? quota->sharing.overdraft_milli : 0, state);
    if (spend != SPEND_OK && call->action == ACTION_CHARGE)
        return SPEND_UNKNOWN;
    if (cost > quota->capacity_milli && call->action != ACTION_CHARGE)
        return quota->credit.id ? SPEND_UNKNOWN : SPEND_DENIED;
    return spend == SPEND_ON_CREDIT && !cluster_is_reachable(view, seen.now) ? SPEND_UNKNOWN
                                                                             : spend;
}

static bool commit_spend(const struct view *view, const struct call *call, struct slot_ref ref,
                         uint64_t state, uint64_t cost)
{
    int64_t balance = lease_balance(state);

    if (balance < 0)
        lease_write_digest(&view->table, ref, key_digest_of(call->key, call->key_len));
    if (!lease_commit(ref, lease_needs_refill(state) ? state | LEASE_ASKED : state))
        return false;
    if (balance < 0)
        shared_add(&view->block->leases.overdrawn_milli, min_u64(cost, (uint64_t)-balance));
    return true;
}

void lease_fill_decision(const struct view *view, struct lease_snapshot seen, uint64_t cost,
                         bool is_admitted, ratemap_decision *out)
{
    bool can_fit = cost <= view->quota.capacity_milli;
    ratemap_reason denial = can_fit ? RATEMAP_REASON_LIMIT : RATEMAP_REASON_TOO_COSTLY;

    lease_set_usage(view->algorithm, view, seen, is_admitted ? RATEMAP_REASON_OK : denial, out);
    if (is_admitted || !can_fit) {
        out->retry_after_ns = is_admitted ? 0 : RATEMAP_NEVER;
        return;
    }

    /* The estimate includes tokens that accrued after Redis replied, which cannot be spent yet. */
    int64_t spare = lease_available(seen) + lease_balance(shared_load(&seen.record->spare));
    out->retry_after_ns = clamp_wait(max_u64(lease_wait(&view->quota, seen, cost), 1));
    if (out->remaining * 1000 >= (double)cost) {
        out->remaining = spare > 0 ? (double)spare / 1000 : 0;
        out->more_after_ns = out->retry_after_ns;
    }
}

struct check_result lease_decide(const struct view *view, const struct call *call, uint64_t cost,
                                 ratemap_decision *out)
{
    struct slot_ref ref = table_find(&view->table, call->fingerprint);

    for (unsigned failures = 0;; ref = table_find(&view->table, call->fingerprint)) {
        struct lease_snapshot seen = read_snapshot(view, ref);
        uint64_t state = 0;
        enum spend_result spend = plan_spend(view, call, seen, cost, &state);
        bool writes = spend != SPEND_DENIED && cost > 0 && call->action != ACTION_PEEK;

        if (spend == SPEND_UNKNOWN)
            return PENDING;
        if (writes && !ref.slot) {
            if (!table_find_or_insert(&view->table, call->fingerprint).slot)
                return PENDING;
            if (!view_is_current(view))
                return UNFINISHED;
            continue;
        }
        if (writes && !commit_spend(view, call, ref, state, cost)) {
            back_off(failures++);
            continue;
        }
        seen.state = writes ? state : seen.state;
        if (out)
            lease_fill_decision(view, seen, cost, spend != SPEND_DENIED, out);
        if (writes && lease_needs_refill(state)) /* last, because a refill could race with `out` */
            request_refill(view, call, cost, seen.now);
        if (spend == SPEND_DENIED)
            return (struct check_result){.flags = RESULT_DENIED, .now = seen.now};
        return (struct check_result){.flags = RESULT_FROM_LEASE,
                                     .now = spend == SPEND_OK ? seen.expires_ns : 0};
    }
}

struct check_result lease_deny_if_exhausted(const struct view *view, const struct call *call,
                                            uint64_t cost, ratemap_decision *out)
{
    struct lease_snapshot seen = read_snapshot(view, table_find(&view->table, call->fingerprint));

    if (!lease_is_known(&view->quota, seen) || lease_wait(&view->quota, seen, cost) == 0)
        return PENDING;
    if (out)
        lease_fill_decision(view, seen, cost, false, out);
    return (struct check_result){.flags = RESULT_DENIED, .now = seen.now};
}

void lease_forget_denial(const struct view *view, uint64_t fingerprint)
{
    struct slot_ref ref = table_find(&view->table, fingerprint);
    uint64_t now = clock_now(&view->policy_clock.clock);
    shared_word *until = ref.slot ? &lease_record_of(&view->table, ref.slot)->deny_until_ns : NULL;

    if (until && shared_load(until) > now)
        shared_store(until, now);
}

/* After its lease has expired, a returned token can only pay off credit. */
void lease_return_tokens(const struct view *view, uint64_t fingerprint, uint64_t cost,
                         uint64_t until)
{
    for (struct slot_ref ref; (ref = table_find(&view->table, fingerprint)).slot;) {
        struct lease_snapshot seen = read_snapshot(view, ref);
        int64_t before = lease_balance(seen.state),
                after = before + (int64_t)min_u64(cost, LEASE_BALANCE_MAX);

        if (seen.now >= until && after > 0)
            after = before > 0 ? before : 0;
        if (lease_commit(ref, lease_with_balance(seen.state, after)))
            return;
    }
}
