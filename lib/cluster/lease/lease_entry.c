#include "cluster/lease/lease_entry.h"

#define KEEP_ALL INT64_MAX

#define RETRY_NS         (250 * NS_PER_MS)
#define BARRED_REVIEW_NS NS_PER_MINUTE

static uint64_t now_of(const struct lease_entry *entry)
{
    return entry->owner->now(entry->owner->clock);
}

static struct lease_record *record_of(const struct lease_entry *entry)
{
    return lease_record_of(entry->owner->table, entry->slot);
}

static bool is_ours(const struct lease_entry *entry, struct pair seen)
{
    return seen.tag == entry->tag && lease_unpack(seen.state).term == entry->owner->term;
}

static bool take_snapshot(const struct lease_entry *entry, struct lease_snapshot *seen)
{
    struct slot_ref ref = {entry->slot, pair_load(entry->slot)};

    *seen = lease_read(entry->owner->table, ref);
    seen->now = now_of(entry);
    return is_ours(entry, ref.seen);
}

/* An update is computed in advance, so that its CAS can succeed between a busy key's checks. */
struct lease_update {
    int64_t keep; /* the most of the balance to keep */
    int64_t confirmed;
    int64_t granted; /* dropped if its window has ended */
    unsigned set, clear;
    bool wants_refill; /* sets a low-water mark */

    int64_t taken; /* this and `balance` are outputs */
    int64_t balance;
};

static bool apply_update(struct lease_entry *entry, struct lease_update *update)
{
    for (;;) {
        struct pair seen = pair_load(entry->slot);
        struct lease lease = lease_unpack(seen.state);
        int64_t before = lease.balance;
        if (!is_ours(entry, seen))
            return false;

        /* Tokens of one window must not pay for credit that was taken in the next. */
        if (before < 0 && update->granted > 0 && now_of(entry) >= entry->ends_ns)
            update->granted = 0;
        update->taken = before > update->keep ? before - update->keep : 0;
        update->balance = lease.balance =
            before - update->taken + update->confirmed + update->granted;
        lease.low_bits = update->wants_refill ? lease_low_bits(lease.balance) : 0;
        lease.flags = (lease.flags | update->set) & ~update->clear;
        if (lease_commit((struct slot_ref){entry->slot, seen}, lease_pack(lease))) {
            entry->baseline += lease.balance - before;
            return true;
        }
    }
}

/* The extra horizon gives the syncer time to return tokens before they expire. */
static void extend_expiry(const struct lease_entry *entry)
{
    const struct quota *quota = lease_entry_quota(entry);
    shared_word *expires = &record_of(entry)->expires_ns;
    uint64_t old = shared_load(expires);
    uint64_t idle_ns = entry->demand.active_ns + lease_idle_timeout_ns(quota) + quota->horizon_ns;

    if (is_ours(entry, pair_load(entry->slot)))
        shared_cas(expires, old, min_u64(entry->ends_ns, idle_ns));
}

/* A time on Redis's clock that identifies an earlier syncer's lease, or 0 if there is none.
 *
 * It is the time of the last reply, or up to one cached denial later. Release 1.0 does not record
 * that time, so the current time stands in for it. The skew is never too large and the tokens
 * expire with their window, so the result is never in a later window, even if the record is torn.
 */
static int64_t adopted_lease_time_us(const struct lease_entry *entry, unsigned flags, uint64_t now)
{
    const struct lease_record *record = record_of(entry);
    uint64_t replied_ns = shared_load(&record->deny_until_ns);
    uint64_t at_ns = replied_ns != 0 ? min_u64(replied_ns, now) : now;

    if (!(flags & LEASE_KNOWN))
        return 0;
    at_ns = min_u64(at_ns, entry->ends_ns - 1);
    return (int64_t)((at_ns + shared_load(&record->skew_ns)) / NS_PER_US);
}

bool lease_entry_adopt(struct lease_entry *entry, struct lease_owner *owner, struct slot_ref ref)
{
    uint64_t now = owner->now(owner->clock);

    for (struct pair seen = ref.seen; seen.tag == ref.seen.tag; seen = pair_load(ref.slot)) {
        struct lease lease = lease_unpack(seen.state);
        if (lease.term != lease_unpack(ref.seen.state).term)
            return false;
        lease.term = owner->term;
        if (!lease_commit((struct slot_ref){ref.slot, seen}, lease_pack(lease)))
            continue;

        *entry = (struct lease_entry){
            .owner = owner,
            .slot = ref.slot,
            .tag = seen.tag,
            .due_ns = now,
            .demand = {.step = THOUSAND, .measured_ns = now, .active_ns = now},
            .baseline = lease.balance > 0 ? lease.balance : 0,
            .sample_start_ns = now,
        };
        if (lease.balance > 0) {
            entry->is_adopted = true;
            entry->ends_ns = shared_load(&record_of(entry)->expires_ns);
            entry->leased_us = adopted_lease_time_us(entry, lease.flags, now);
        }
        return true;
    }
    return false;
}

static void measure_demand(struct lease_entry *entry, struct lease_snapshot seen)
{
    int64_t balance = lease_balance(seen.state);
    uint64_t spent = entry->baseline > balance ? (uint64_t)(entry->baseline - balance) : 0;

    demand_measure(&entry->demand, lease_entry_quota(entry), spent, seen.now);
    entry->sample_spent += spent;
    entry->baseline = balance;
}

static void restart_sample(struct lease_entry *entry, uint64_t now)
{
    entry->sample_start_ns = now;
    entry->sample_spent = 0;
}

static uint64_t idle_at(const struct lease_entry *entry)
{
    return entry->demand.active_ns + lease_idle_timeout_ns(lease_entry_quota(entry));
}

static uint64_t sample_ends_at(const struct lease_entry *entry)
{
    return entry->sample_start_ns + demand_sample_ns(lease_entry_quota(entry), &entry->demand);
}

/* A drop only halves the estimated demand, because the traffic may come in bursts. */
static int64_t tokens_to_keep(struct lease_entry *entry, struct lease_snapshot seen)
{
    uint64_t spent = entry->sample_spent, elapsed_ns = seen.now - entry->sample_start_ns;

    if (entry->must_drain || entry->is_adopted || lease_available(seen) <= 0 ||
        seen.now >= idle_at(entry))
        return 0;
    if (seen.now < sample_ends_at(entry))
        return KEEP_ALL;

    restart_sample(entry, seen.now);
    if (!demand_has_dropped(lease_entry_quota(entry), &entry->demand, spent, elapsed_ns))
        return KEEP_ALL;
    entry->demand.amount /= 2;
    return (int64_t)(4 * spent);
}

static void request_lease(const struct lease_entry *entry, struct script_args *args,
                          uint64_t available, uint64_t queued, uint64_t now)
{
    const struct quota *quota = lease_entry_quota(entry);
    uint64_t left_ns = now < entry->ends_ns ? entry->ends_ns - now : UINT64_MAX;
    struct lease_size size = lease_size(quota, &entry->demand, available, left_ns);
    uint64_t room = subtract_or_zero(LEASE_BALANCE_MAX, available);

    if (entry->owner->is_draining)
        return;
    args->least = (int64_t)min_u64(size.least + queued, room);
    args->most = (int64_t)min_u64(size.most + queued, room);
    args->step = (int64_t)entry->demand.step;
    args->hosts = (int64_t)quota->hosts;
}

/* Tokens leave the slot before Redis is told, so they cannot be both spent and returned. */
static enum next_step prepare_send(struct lease_entry *entry, struct script_args *args,
                                   int64_t keep)
{
    struct lease_update update = {.keep = keep, .set = LEASE_ASKED};

    entry->sent_ns = now_of(entry);
    if (!apply_update(entry, &update))
        return NEXT_GONE;
    if (entry->owed == 0 && update.balance < 0) {
        entry->owed = -update.balance;
        entry->report = ++entry->owner->reports;
    }
    entry->must_drain = false;
    args->returned = update.taken;
    args->leased_us = entry->leased_us;
    args->owed = args->op == SYNC_RESET ? 0 : entry->owed;
    args->host = entry->owner->host;
    args->report = entry->report;
    return NEXT_SEND;
}

/* Freeing the slot would lift the bar on credit, so a barred key stays until it has quota again.
 * It also stays during overload, when its checks may not get through to show that it is in use. */
static uint64_t release_at(const struct lease_entry *entry, struct lease_snapshot seen)
{
    const struct quota *quota = lease_entry_quota(entry);
    bool stays_barred =
        (seen.state & LEASE_BARRED) &&
        (quota->sharing.overdraft_milli > 0 || seen.now < entry->owner->overloaded_until_ns);
    uint64_t wait_ns = stays_barred ? lease_wait(quota, seen, entry->demand.step) : 0;

    return max_u64(idle_at(entry), seen.now + min_u64(wait_ns, BARRED_REVIEW_NS));
}

static void schedule(struct lease_entry *entry, int64_t balance, uint64_t now)
{
    uint64_t renewed_ns = now + lease_entry_quota(entry)->horizon_ns;

    if (balance > 0)
        entry->due_ns = min_u64(min_u64(sample_ends_at(entry), entry->ends_ns),
                                min_u64(idle_at(entry), max_u64(renewed_ns, now + 5 * NS_PER_MS)));
    else
        entry->due_ns = balance < 0 ? now : idle_at(entry);
}

static enum next_step wait_or_release(struct lease_entry *entry, struct lease_snapshot seen,
                                      int64_t keep)
{
    struct lease_update update = {
        .keep = keep, .clear = LEASE_ASKED, .wants_refill = !(seen.state & LEASE_BARRED)};
    struct slot_ref ref = {entry->slot, {entry->tag, seen.state}};
    bool is_empty = lease_balance(seen.state) == 0;

    if (is_empty && seen.now >= release_at(entry, seen) && slot_clear(ref)) /* (D) */
        return NEXT_GONE;
    if (!apply_update(entry, &update))
        return NEXT_GONE;

    entry->must_drain = false;
    schedule(entry, update.balance, seen.now);
    if (update.balance > 0)
        extend_expiry(entry);
    else if (update.balance == 0)
        entry->due_ns = release_at(entry, seen);
    return NEXT_WAIT;
}

enum next_step lease_entry_review(struct lease_entry *entry, struct script_args *args)
{
    const struct quota *quota = lease_entry_quota(entry);
    struct lease_snapshot seen;

    if (!take_snapshot(entry, &seen))
        return NEXT_GONE;
    measure_demand(entry, seen);

    int64_t balance = lease_balance(seen.state), available = lease_available(seen);
    int64_t keep = tokens_to_keep(entry, seen);
    uint64_t held = available > 0 ? (uint64_t)available : 0;
    bool is_needed = (seen.state & LEASE_ASKED) && !(seen.state & LEASE_BARRED) &&
                     (keep == KEEP_ALL || balance <= 0) && seen.now < idle_at(entry);

    *args = script_args_for(quota, SYNC_LEASE, 0);
    if (is_needed)
        request_lease(entry, args, held, 0, seen.now);
    if ((uint64_t)args->most < max_u64(entry->demand.step, held / 2))
        args->least = args->most = 0;

    /* An adopted lease may have expired long before its window ends. Redis can tell. */
    bool gives_back =
        balance > keep && (quota->is_gradual || entry->is_adopted || seen.now < entry->ends_ns);
    if (args->most > 0 || gives_back || balance < 0 || entry->owed > 0)
        return prepare_send(entry, args, keep);
    return wait_or_release(entry, seen, keep);
}

enum spend_result lease_entry_spend(struct lease_entry *entry, enum sync_op op, uint64_t cost,
                                    struct lease_snapshot *seen)
{
    const struct quota *quota = lease_entry_quota(entry);
    bool may_spend = op == SYNC_CHECK || op == SYNC_CHARGE;
    uint64_t state;

    if (!may_spend || cost == 0 || !take_snapshot(entry, seen))
        return SPEND_UNKNOWN;
    for (;;) {
        struct pair pair = pair_load(entry->slot);
        if (!is_ours(entry, pair))
            return SPEND_UNKNOWN;

        seen->state = pair.state;
        enum spend_result result = lease_spend(quota, *seen, cost, 0, &state);
        if (result != SPEND_OK)
            return op == SYNC_CHECK ? result : SPEND_UNKNOWN;
        if (lease_commit((struct slot_ref){entry->slot, pair}, state)) {
            seen->state = state;
            return SPEND_OK;
        }
    }
}

/* Without this, a busy key would at once lease much of its new quota and starve other hosts. */
static void reset_demand(struct lease_entry *entry)
{
    entry->demand.amount = 0;
    entry->exhausted_until_ns = 0;
}

/* All available tokens are returned with the request, so Redis decides on the true usage. */
enum next_step lease_entry_prepare_request(struct lease_entry *entry, struct script_args *args,
                                           uint64_t queued)
{
    bool spends = args->op == SYNC_CHECK || args->op == SYNC_CHARGE;
    struct lease_snapshot seen;

    if (!take_snapshot(entry, &seen))
        return NEXT_GONE;
    measure_demand(entry, seen);
    if (args->op == SYNC_RESET)
        reset_demand(entry);
    if (spends && args->cost > 0) {
        entry->demand.step = (uint64_t)args->cost;
        demand_measure(&entry->demand, lease_entry_quota(entry), (uint64_t)args->cost, seen.now);
    }
    if ((spends && args->cost > 0) || (args->op == SYNC_REFUND && lease_available(seen) > 0))
        request_lease(entry, args, 0, queued, seen.now);
    return prepare_send(entry, args, 0);
}

static struct record global_record_of(const struct quota *quota, const struct script_reply *reply)
{
    const struct algorithm *algorithm = quota->algorithm;
    const struct params *params = &quota->params;
    uint64_t period_ns = quota->limit.period_ns;
    uint64_t start_ns = quota->has_windows && !params->window.calendar
                            ? (uint64_t)reply->ends_us * NS_PER_US - period_ns
                            : (uint64_t)reply->now_us * NS_PER_US;
    struct record record = {.state = algorithm->initial_state(params, start_ns & INT64_MAX, 0)};

    if (reply->previous > 0)
        record.state = algorithm->charge(params, record, (start_ns - period_ns) & INT64_MAX,
                                         cost_units(params, (uint64_t)reply->previous));
    if (reply->current > 0)
        record.state = algorithm->charge(params, record, start_ns & INT64_MAX,
                                         cost_units(params, (uint64_t)reply->current));
    return record;
}

static uint64_t next_denial_ttl_ns(struct lease_entry *entry, struct record global,
                                   const struct script_reply *reply, uint64_t now)
{
    const struct quota *quota = lease_entry_quota(entry);
    const struct params *params = &quota->params;
    uint64_t step = entry->demand.step, redis_now = (uint64_t)reply->now_us * NS_PER_US;
    uint64_t units = min_u64(cost_units(params, step), params->capacity);
    bool fits = units == 0 || quota->algorithm->step(params, global, redis_now, units).admitted;

    if (now >= entry->exhausted_until_ns)
        entry->exhausted_since_ns = now;
    entry->exhausted_until_ns = now + lease_idle_timeout_ns(quota);
    return denial_ttl_ns(quota, step,
                         fits ? 0 : quota->algorithm->wait(params, global, redis_now, units),
                         now - entry->exhausted_since_ns, subtract_or_zero(entry->ends_ns, now));
}

/* Treats Redis's timestamp as the reply's arrival time, so that waits are never too short. Without
 * a denial to cache, `deny_until_ns` is that time, which a later syncer needs to return the lease.
 */
static void cache_reply(struct lease_entry *entry, const struct script_reply *reply,
                        bool is_exhausted, uint64_t now)
{
    const struct quota *quota = lease_entry_quota(entry);
    struct lease_record *record = record_of(entry);
    struct record global = global_record_of(quota, reply);
    int64_t spare = reply->spare < -LEASE_BALANCE_MAX  ? -LEASE_BALANCE_MAX
                    : reply->spare > LEASE_BALANCE_MAX ? LEASE_BALANCE_MAX
                                                       : reply->spare;

    shared_store(&record->skew_ns, (uint64_t)reply->now_us * NS_PER_US - now);
    shared_store(&record->global_state, global.state);
    shared_store(&record->spare, lease_with_balance(quota->shape, spare));
    shared_store(&record->deny_until_ns,
                 now + (is_exhausted ? next_denial_ttl_ns(entry, global, reply, now) : 0));
}

void lease_entry_on_reply(struct lease_entry *entry, const struct script_reply *reply)
{
    bool is_new_window = reply->ends_us && reply->leased_us != entry->leased_us;
    bool is_exhausted = reply->spare < (int64_t)entry->demand.step;
    struct lease_update drop_old_tokens = {.keep = is_new_window ? 0 : KEEP_ALL};
    uint64_t now = now_of(entry);

    entry->due_ns = now;
    if (!apply_update(entry, &drop_old_tokens)) /* (B) */
        return;
    entry->is_adopted = false;
    entry->leased_us = reply->leased_us;
    entry->ends_ns = reply->ends_us
                         ? entry->sent_ns + (uint64_t)(reply->ends_us - reply->now_us) * NS_PER_US
                         : UINT64_MAX;
    extend_expiry(entry);

    /* Confirm the credit and set the bar in one CAS, so that the credit cannot be spent twice. */
    struct lease_update update = {
        .keep = KEEP_ALL,
        .confirmed = entry->owed,
        .granted = reply->granted,
        .set = LEASE_KNOWN | (is_exhausted ? LEASE_BARRED : 0U), /* (C) */
        .clear = LEASE_ASKED | (is_exhausted ? 0U : LEASE_BARRED),
        .wants_refill = !is_exhausted,
    };
    if (entry->must_drain)
        update.clear |= LEASE_KNOWN;
    else
        cache_reply(entry, reply, is_exhausted, now);
    entry->owed = 0;
    if (!apply_update(entry, &update) || entry->must_drain)
        return;
    restart_sample(entry, now);
    schedule(entry, update.balance, now);
}

void lease_entry_on_send_failure(struct lease_entry *entry, const struct script_args *args)
{
    apply_update(entry, &(struct lease_update){.keep = KEEP_ALL, .confirmed = args->returned});
    lease_entry_on_no_reply(entry);
}

void lease_entry_on_no_reply(struct lease_entry *entry)
{
    entry->due_ns = now_of(entry) + RETRY_NS;
}
