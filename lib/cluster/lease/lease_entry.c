#include "cluster/lease/lease_entry.h"

#define KEEP_ALL INT64_MAX

#define RETRY_NS      (250 * NS_PER_MS)
#define BAR_REVIEW_NS NS_PER_MINUTE

static uint64_t now_of(const struct holding *holding)
{
    return holding->keeper->now(holding->keeper->clock);
}

static struct lease_record *record_of(const struct holding *holding)
{
    return lease_record_of(holding->keeper->table, holding->slot);
}

static bool is_ours(const struct holding *holding, struct pair seen)
{
    return seen.tag == holding->tag && lease_unpack(seen.state).term == holding->keeper->term;
}

static bool sight(const struct holding *holding, struct lease_snapshot *seen)
{
    struct slot_ref place = {holding->slot, pair_load(holding->slot)};

    *seen = lease_read(holding->keeper->table, place);
    seen->now = now_of(holding);
    return is_ours(holding, place.seen);
}

/* Decided beforehand, so that the swap can get in between those of a busy key's checks. */
struct edit {
    int64_t keep; /* of the balance, at most */
    int64_t confirmed;
    int64_t granted; /* unless its window has ended */
    unsigned set, clear;
    bool wants_more; /* when the balance runs low */

    int64_t taken; /* the results */
    int64_t balance;
};

static bool apply(struct holding *holding, struct edit *edit)
{
    for (;;) {
        struct pair seen = pair_load(holding->slot);
        struct lease lease = lease_unpack(seen.state);
        int64_t before = lease.balance;
        if (!is_ours(holding, seen))
            return false;

        /* Tokens of one window must not pay for credit that was taken in the next. */
        if (before < 0 && edit->granted > 0 && now_of(holding) >= holding->ends_ns)
            edit->granted = 0;
        edit->taken = before > edit->keep ? before - edit->keep : 0;
        edit->balance = lease.balance = before - edit->taken + edit->confirmed + edit->granted;
        lease.low_bits = edit->wants_more ? lease_low_bits(lease.balance) : 0;
        lease.flags = (lease.flags | edit->set) & ~edit->clear;
        if (cas128(holding->slot, seen, (struct pair){seen.tag, lease_pack(lease)})) {
            holding->mark += lease.balance - before;
            return true;
        }
    }
}

/* The margin lets the syncer give tokens back before they lapse. */
static void extend(const struct holding *holding)
{
    const struct quota *quota = holding->keeper->quota;
    shared_word *expires = &record_of(holding)->expires_ns;
    uint64_t old = shared_load(expires);
    uint64_t idle_ns = holding->demand.active_ns + lease_life_ns(quota) + quota->horizon_ns;

    if (is_ours(holding, pair_load(holding->slot)))
        shared_cas(expires, old, min_u64(holding->ends_ns, idle_ns));
}

bool holding_adopt(struct holding *holding, struct keeper *keeper, struct slot_ref place)
{
    uint64_t now = keeper->now(keeper->clock);

    for (struct pair seen = place.seen; seen.tag == place.seen.tag; seen = pair_load(place.slot)) {
        struct lease lease = lease_unpack(seen.state);
        lease.term = keeper->term;
        if (!cas128(place.slot, seen, (struct pair){seen.tag, lease_pack(lease)}))
            continue;

        *holding = (struct holding){
            .keeper = keeper,
            .slot = place.slot,
            .tag = seen.tag,
            .due_ns = now,
            .demand = {.step = THOUSAND, .measured_ns = now, .active_ns = now},
            .mark = lease.balance > 0 ? lease.balance : 0,
            .watched_ns = now,
        };
        holding->ends_ns = lease.balance > 0 ? shared_load(&record_of(holding)->expires_ns) : 0;
        return true;
    }
    return false;
}

static void measure(struct holding *holding, struct lease_snapshot seen)
{
    int64_t balance = lease_balance(seen.state);
    uint64_t spent = holding->mark > balance ? (uint64_t)(holding->mark - balance) : 0;

    demand_measure(&holding->demand, holding->keeper->quota, spent, seen.now);
    holding->watched_spent += spent;
    holding->mark = balance;
}

static void watch_anew(struct holding *holding, uint64_t now)
{
    holding->watched_ns = now;
    holding->watched_spent = 0;
}

static uint64_t idle_at(const struct holding *holding)
{
    return holding->demand.active_ns + lease_life_ns(holding->keeper->quota);
}

static uint64_t slump_judged_at(const struct holding *holding)
{
    return holding->watched_ns + slump_interval_ns(holding->keeper->quota, &holding->demand);
}

/* Demand is halved by a slump, and not forgotten, as it may only come in batches. */
static int64_t tokens_to_keep(struct holding *holding, struct lease_snapshot seen)
{
    uint64_t spent = holding->watched_spent, elapsed_ns = seen.now - holding->watched_ns;

    if (holding->is_recalled || lease_available(seen) <= 0 || seen.now >= idle_at(holding))
        return 0;
    if (seen.now < slump_judged_at(holding))
        return KEEP_ALL;

    watch_anew(holding, seen.now);
    if (!demand_has_slumped(holding->keeper->quota, &holding->demand, spent, elapsed_ns))
        return KEEP_ALL;
    holding->demand.amount /= 2;
    return (int64_t)(4 * spent);
}

static void add_lease(const struct holding *holding, struct order *order, uint64_t at_hand,
                      uint64_t queued, uint64_t now)
{
    const struct quota *quota = holding->keeper->quota;
    uint64_t left_ns = now < holding->ends_ns ? holding->ends_ns - now : UINT64_MAX;
    struct lease_size size = lease_size(quota, &holding->demand, at_hand, left_ns);
    uint64_t room = subtract_or_zero(LEASE_BALANCE_MAX, at_hand);

    if (holding->keeper->is_closing)
        return;
    order->least = (int64_t)min_u64(size.least + queued, room);
    order->most = (int64_t)min_u64(size.most + queued, room);
    order->step = (int64_t)holding->demand.step;
    order->hosts = (int64_t)quota->hosts;
}

/* Tokens leave the slot before Redis hears of them, so they cannot be both spent and given back. */
static enum next_step dispatch(struct holding *holding, struct order *order, int64_t keep)
{
    struct edit edit = {.keep = keep, .set = LEASE_ASKED};

    holding->sent_ns = now_of(holding);
    if (!apply(holding, &edit))
        return NEXT_GONE;
    if (holding->owed == 0 && edit.balance < 0) {
        holding->owed = -edit.balance;
        holding->report = ++holding->keeper->reports;
    }
    holding->is_recalled = false;
    order->returned = edit.taken;
    order->leased_us = holding->leased_us;
    order->owed = order->op == SYNC_RESET ? 0 : holding->owed;
    order->host = holding->keeper->host;
    order->report = holding->report;
    return NEXT_SEND;
}

/* An empty slot bars nothing, so a barred key keeps its own until Redis has room for it. */
static uint64_t vacant_at(const struct holding *holding, struct lease_snapshot seen)
{
    const struct quota *quota = holding->keeper->quota;
    bool stays_barred = (seen.state & LEASE_BARRED) && quota->sharing.overdraft_milli > 0;
    uint64_t wait_ns = stays_barred ? lease_wait(quota, seen, holding->demand.step) : 0;

    return max_u64(idle_at(holding), seen.now + min_u64(wait_ns, BAR_REVIEW_NS));
}

static void schedule(struct holding *holding, int64_t balance, uint64_t now)
{
    uint64_t renewed_ns = now + holding->keeper->quota->horizon_ns;

    if (balance > 0)
        holding->due_ns =
            min_u64(min_u64(slump_judged_at(holding), holding->ends_ns),
                    min_u64(idle_at(holding), max_u64(renewed_ns, now + 5 * NS_PER_MS)));
    else
        holding->due_ns = balance < 0 ? now : idle_at(holding);
}

static enum next_step rest(struct holding *holding, struct lease_snapshot seen, int64_t keep)
{
    struct edit edit = {
        .keep = keep, .clear = LEASE_ASKED, .wants_more = !(seen.state & LEASE_BARRED)};
    struct slot_ref place = {holding->slot, {holding->tag, seen.state}};
    bool is_empty = lease_balance(seen.state) == 0;

    if (is_empty && seen.now >= vacant_at(holding, seen) && slot_clear(place)) /* (D) */
        return NEXT_GONE;
    if (!apply(holding, &edit))
        return NEXT_GONE;

    holding->is_recalled = false;
    schedule(holding, edit.balance, seen.now);
    if (edit.balance > 0)
        extend(holding);
    else if (edit.balance == 0)
        holding->due_ns = vacant_at(holding, seen);
    return NEXT_REST;
}

enum next_step holding_review(struct holding *holding, struct order *order)
{
    const struct quota *quota = holding->keeper->quota;
    struct lease_snapshot seen;

    if (!sight(holding, &seen))
        return NEXT_GONE;
    measure(holding, seen);

    int64_t balance = lease_balance(seen.state), at_hand = lease_available(seen);
    int64_t keep = tokens_to_keep(holding, seen);
    uint64_t held = at_hand > 0 ? (uint64_t)at_hand : 0;
    bool is_needed = (seen.state & LEASE_ASKED) && !(seen.state & LEASE_BARRED) &&
                     (keep == KEEP_ALL || balance <= 0) && seen.now < idle_at(holding);

    *order = order_for(quota, SYNC_LEASE, 0);
    if (is_needed)
        add_lease(holding, order, held, 0, seen.now);
    if ((uint64_t)order->most < max_u64(holding->demand.step, held / 2))
        order->least = order->most = 0;

    bool gives_back = balance > keep && (quota->trickles || seen.now < holding->ends_ns);
    if (order->most > 0 || gives_back || balance < 0 || holding->owed > 0)
        return dispatch(holding, order, keep);
    return rest(holding, seen, keep);
}

enum spend_result holding_draw(struct holding *holding, enum sync_op op, uint64_t cost,
                               struct lease_snapshot *seen)
{
    const struct quota *quota = holding->keeper->quota;
    bool may_spend = op == SYNC_CHECK || op == SYNC_CHARGE;
    uint64_t state;

    if (!may_spend || cost == 0 || !sight(holding, seen))
        return SPEND_UNKNOWN;
    for (;;) {
        struct pair pair = pair_load(holding->slot);
        if (!is_ours(holding, pair))
            return SPEND_UNKNOWN;

        seen->state = pair.state;
        enum spend_result draw = lease_spend(quota, *seen, cost, 0, &state);
        if (draw != SPEND_OK)
            return op == SYNC_CHECK ? draw : SPEND_UNKNOWN;
        if (lease_commit((struct slot_ref){holding->slot, pair}, state)) {
            seen->state = state;
            return SPEND_OK;
        }
    }
}

/* Or a key that was busy would at once lease much of its new quota, and starve the other hosts. */
static void forget_past(struct holding *holding)
{
    holding->demand.amount = 0;
    holding->drought_ends_ns = 0;
}

/* Whatever is at hand goes back with it, so that Redis decides on the whole picture. */
enum next_step holding_ask(struct holding *holding, struct order *order, uint64_t queued)
{
    bool spends = order->op == SYNC_CHECK || order->op == SYNC_CHARGE;
    struct lease_snapshot seen;

    if (!sight(holding, &seen))
        return NEXT_GONE;
    measure(holding, seen);
    if (order->op == SYNC_RESET)
        forget_past(holding);
    if (spends && order->cost > 0) {
        holding->demand.step = (uint64_t)order->cost;
        demand_measure(&holding->demand, holding->keeper->quota, (uint64_t)order->cost, seen.now);
    }
    if ((spends && order->cost > 0) || (order->op == SYNC_REFUND && lease_available(seen) > 0))
        add_lease(holding, order, 0, queued, seen.now);
    return dispatch(holding, order, 0);
}

static struct record mirror_of(const struct quota *quota, const struct reply *reply)
{
    const struct algorithm *algorithm = quota->algorithm;
    const struct params *params = &quota->params;
    uint64_t period_ns = quota->limit.period_ns;
    uint64_t begun = quota->has_windows ? (uint64_t)reply->ends_us * NS_PER_US - period_ns
                                        : (uint64_t)reply->now_us * NS_PER_US;
    struct record record = {algorithm->initial_state(params, begun & INT64_MAX, 0), NULL};

    if (reply->previous > 0)
        record.state = algorithm->charge(params, record, (begun - period_ns) & INT64_MAX,
                                         cost_units(params, (uint64_t)reply->previous));
    if (reply->current > 0)
        record.state = algorithm->charge(params, record, begun & INT64_MAX,
                                         cost_units(params, (uint64_t)reply->current));
    return record;
}

static uint64_t drought_refusal_ns(struct holding *holding, struct record mirror,
                                   const struct reply *reply, uint64_t now)
{
    const struct quota *quota = holding->keeper->quota;
    const struct params *params = &quota->params;
    uint64_t step = holding->demand.step, then = (uint64_t)reply->now_us * NS_PER_US;
    uint64_t units = min_u64(cost_units(params, step), params->capacity);
    bool fits = units == 0 || quota->algorithm->step(params, mirror, then, units).admitted;

    if (now >= holding->drought_ends_ns)
        holding->drought_began_ns = now;
    holding->drought_ends_ns = now + lease_life_ns(quota);
    return refusal_ns(quota, step, fits ? 0 : quota->algorithm->wait(params, mirror, then, units),
                      now - holding->drought_began_ns, subtract_or_zero(holding->ends_ns, now));
}

/* Redis's time is taken to be that of the reply's arrival, so that a wait errs on the long side. */
static void remember(struct holding *holding, const struct reply *reply, bool is_dry, uint64_t now)
{
    const struct quota *quota = holding->keeper->quota;
    struct lease_record *record = record_of(holding);
    struct record mirror = mirror_of(quota, reply);
    int64_t spare = reply->spare < -LEASE_BALANCE_MAX  ? -LEASE_BALANCE_MAX
                    : reply->spare > LEASE_BALANCE_MAX ? LEASE_BALANCE_MAX
                                                       : reply->spare;

    shared_store(&record->skew_ns, (uint64_t)reply->now_us * NS_PER_US - now);
    shared_store(&record->mirror, mirror.state);
    shared_store(&record->spare, lease_with_balance(quota->shape, spare));
    shared_store(&record->look_again_ns,
                 is_dry ? now + drought_refusal_ns(holding, mirror, reply, now) : 0);
}

void holding_settle(struct holding *holding, const struct reply *reply)
{
    bool is_new_window = reply->ends_us && reply->leased_us != holding->leased_us;
    bool is_dry = reply->spare < (int64_t)holding->demand.step;
    uint64_t now = now_of(holding);

    holding->due_ns = now;
    if (!apply(holding, &(struct edit){.keep = is_new_window ? 0 : KEEP_ALL})) /* (B) */
        return;
    holding->leased_us = reply->leased_us;
    holding->ends_ns =
        reply->ends_us ? holding->sent_ns + (uint64_t)(reply->ends_us - reply->now_us) * NS_PER_US
                       : UINT64_MAX;
    extend(holding);

    /* The credit that is confirmed must not be free again before the bar is up. */
    struct edit edit = {
        .keep = KEEP_ALL,
        .confirmed = holding->owed,
        .granted = reply->granted,
        .set = LEASE_KNOWN | (is_dry ? LEASE_BARRED : 0U), /* (C) */
        .clear = LEASE_ASKED | (is_dry ? 0U : LEASE_BARRED),
        .wants_more = !is_dry,
    };
    if (holding->is_recalled)
        edit.clear |= LEASE_KNOWN;
    else
        remember(holding, reply, is_dry, now);
    holding->owed = 0;
    if (!apply(holding, &edit) || holding->is_recalled)
        return;
    watch_anew(holding, now);
    schedule(holding, edit.balance, now);
}

void holding_unsent(struct holding *holding, const struct order *order)
{
    apply(holding, &(struct edit){.keep = KEEP_ALL, .confirmed = order->returned});
    holding_unanswered(holding);
}

void holding_unanswered(struct holding *holding)
{
    holding->due_ns = now_of(holding) + RETRY_NS;
}
