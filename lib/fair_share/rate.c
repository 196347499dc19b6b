/* The total is one token bucket. A key is admitted only if it leaves a threshold of tokens there,
 * which grows with the key's recent use. Under overload the bucket drains until it meets the
 * threshold of the heaviest keys. Those then get equal rates, and every lighter key gets all that
 * it asks for. This is the dynamic threshold of a shared-buffer switch.
 *
 *   (A) The total changes only by a CAS on one pair, as a slot does in engine/attempt.h. So it is
 *       never exceeded, and needs the same order: its load, then the clock.
 *   (B) The pair's tag names the limit whose unit its state is in. A caller with a later limit
 *       converts it in its own CAS. A caller with an earlier one finds its view stale.
 *   (C) The key is charged after the total. If its caller dies in between, the key's threshold is
 *       a little low for a while, which cannot break (A).
 */
#include "fair_share/rate.h"

#include "algorithm/registry.h"
#include "engine/attempt.h"
#include "fair_share/key_names.h"

/* The total at one time, and one key's claim on it. */
struct rate_state {
    struct pair seen;
    struct record total; /* in the view's unit */
    uint64_t now;
    uint64_t used; /* by the key */
    uint64_t weight;
};

/* Halving the bits of a double gives a square root that is exact at 1, and never 7% too large. */
static ALWAYS_INLINE double rough_square_root(double value)
{
    union {
        double value;
        uint64_t bits;
    } number = {value}, one = {1};

    number.bits = (number.bits >> 1) + (one.bits >> 1);
    return number.value;
}

/* It is the reserve for a key that has just used all the rest. The square root keeps light keys
 * whole tokens apart from heavy ones, even if hundreds of heavy keys share the rate. */
static ALWAYS_INLINE uint64_t threshold(const struct view *view, const struct rate_state *state)
{
    double share = (double)(int64_t)state->used * view->fair.per_unreserved;
    double capacity = (double)(int64_t)view->params.capacity;

    if (state->weight > 1)
        share /= (double)(int64_t)state->weight;

    double units = (double)(int64_t)view->fair.reserve * rough_square_root(share);
    return (uint64_t)(int64_t)(units < capacity ? units : capacity);
}

/* What the bucket must hold for `cost` to be admitted. A full bucket admits every key. */
static ALWAYS_INLINE uint64_t needed(const struct view *view, const struct rate_state *state,
                                     uint64_t cost)
{
    return max_u64(min_u64(cost + threshold(view, state), view->params.capacity), cost);
}

static ALWAYS_INLINE bool admits(const struct view *view, const struct rate_state *state,
                                 uint64_t cost)
{
    return bucket_step(&view->params, state->total, state->now, needed(view, state, cost)).admitted;
}

/* The retry time ignores that the threshold falls meanwhile, so it is never too early. */
static ALWAYS_INLINE void fill(const struct view *view, const struct rate_state *state,
                               uint64_t denied_cost, ratemap_decision *out)
{
    const struct params *params = &view->params;
    struct usage total = bucket_usage(params, state->total, state->now);
    uint64_t kept = total.used > 0 ? threshold(view, state) : 0;
    uint64_t remaining = subtract_or_zero(params->capacity, total.used + kept);
    uint64_t more = round_down_to_tokens(params, remaining) + params->units_per_token;
    ratemap_reason reason = denied_cost > params->capacity ? RATEMAP_REASON_TOO_COSTLY
                            : denied_cost > 0              ? RATEMAP_REASON_OVERLOADED
                                                           : RATEMAP_REASON_OK;

    decision_init(view, reason == RATEMAP_REASON_OK, reason, out);
    out->remaining = units_to_tokens(params, remaining);
    out->more_after_ns = clamp_wait(
        bucket_wait(params, state->total, state->now, min_u64(more + kept, params->capacity)));
    if (state->used > 0 || denied_cost > 0)
        out->reset_after_ns = clamp_wait(total.reset_after_ns);
    if (unlikely(total.used > params->capacity))
        out->debt = units_to_tokens(params, total.used - params->capacity);
    if (reason == RATEMAP_REASON_TOO_COSTLY)
        out->retry_after_ns = RATEMAP_NEVER;
    else if (denied_cost > 0)
        out->retry_after_ns = clamp_wait(
            bucket_wait(params, state->total, state->now, needed(view, state, denied_cost)));
}

/* Takes the total from `state->seen` to `state->total`. (A) */
static ALWAYS_INLINE bool commit_total(const struct view *view, const struct rate_state *state)
{
    policy_clock_raise_bound(&view->policy_clock, state->now);
    return cas128(&view->fair.area->total, state->seen,
                  (struct pair){view->fair.table_offset, state->total.state});
}

/* Returns false if the view has become stale. (C) */
static NEVER_INLINE bool update_key(const struct view *view, uint64_t fingerprint,
                                    enum action action, enum timing timing, uint64_t cost)
{
    struct operation op = {action, timing, fingerprint, .receipt.cost = cost};

    return !(view->deciders.decide(view, &op, NULL).flags & RESULT_UNFINISHED);
}

FLATTEN struct check_result rate_try_fast(const struct view *view, const struct call *call,
                                          const struct slot_ref *ref, ratemap_decision *out)
{
    const struct params *params = &view->params;
    struct shared_pair *total = &view->fair.area->total;
    struct rate_state state = {pair_load(total), .weight = weight_in(call->flags)};
    uint64_t cost = view_cost(view, call->receipt.cost);

    if (unlikely(state.seen.tag != view->fair.table_offset || cost == 0))
        return RETRY;
    if (unlikely(!policy_clock_unfenced(&view->policy_clock, &state.now)))
        state.now = policy_clock_now(&view->policy_clock);
    state.total.state = state.seen.state;
    state.used = average_used(params, ref->seen.state, state.now);

    if (unlikely(!admits(view, &state, cost))) {
        if (out)
            fill(view, &state, cost, out);
        return pair_is_unchanged(total, state.seen)
                   ? (struct check_result){RESULT_DENIED, .now = state.now}
                   : RETRY;
    }

    uint64_t charged =
        average_charge(params, (struct record){.state = ref->seen.state}, state.now, cost);
    state.total.state = bucket_step(params, state.total, state.now, cost).state;
    if (unlikely(!commit_total(view, &state)))
        return CAS_FAILED;
    if (unlikely(!cas128(ref->slot, ref->seen, (struct pair){ref->seen.tag, charged})))
        update_key(view, call->fingerprint, ACTION_CHARGE, BY_CLOCK, cost);

    key_name_note(view, call, state.now);
    state.used += cost;
    if (out)
        fill(view, &state, 0, out);
    return (struct check_result){.now = state.now};
}

/* A total in no known unit has not been used yet. (B) */
static uint64_t converted_total(const struct view *view, const struct view *old, struct pair seen,
                                uint64_t now)
{
    const struct params *params = &view->params;
    struct record full = {.state = bucket_initial_state(params, now, 0)};

    if (!old || seen.tag != old->fair.table_offset)
        return full.state;
    return bucket_charge(
        params, full, now,
        convert_units(&old->params, params, bucket_debt(&old->params, seen.state, now)));
}

/* Returns false if the view has become stale. */
static bool read_total(const struct view *view, enum timing timing, struct rate_state *state)
{
    state->seen = pair_load(&view->fair.area->total);
    state->now = policy_clock_read(&view->policy_clock, timing);
    state->total.state = state->seen.state;
    if (likely(state->seen.tag == view->fair.table_offset))
        return true;
    state->total.state = converted_total(view, view->fair.previous, state->seen, state->now);
    return view_is_current(view); /* (B) */
}

static bool read_key(const struct view *view, const struct call *call, uint64_t *used)
{
    struct operation op = {ACTION_PEEK, call->timing, .fingerprint = call->fingerprint};
    ratemap_decision own;

    if (view->deciders.decide(view, &op, &own).flags & RESULT_UNFINISHED)
        return false;

    double units = (own.limit - own.remaining + own.debt) * (double)view->params.units_per_token;
    *used = units < 0x1p62 ? (uint64_t)(units + 0.5) : BUCKET_CAPACITY_MAX;
    return true;
}

/* A key can get back only what it has used. */
static uint64_t next_total(const struct view *view, const struct call *call,
                           const struct rate_state *state, uint64_t cost)
{
    struct receipt receipt = call->receipt;

    receipt.cost = cost;
    if (call->action == ACTION_UNDO)
        return bucket_undo(&view->params, state->total, state->now, receipt);
    if (call->action == ACTION_REFUND)
        return bucket_refund(&view->params, state->total, state->now, min_u64(cost, state->used));
    return bucket_charge(&view->params, state->total, state->now, cost);
}

static struct check_result update_total(const struct view *view, const struct call *call,
                                        struct rate_state *state, uint64_t cost)
{
    bool changes = cost > 0 && call->action != ACTION_PEEK && !call->has_charged_total;

    for (unsigned failures = 0;; failures++) {
        if (!read_total(view, call->timing, state))
            return UNFINISHED;

        bool is_denied = cost > 0 && is_check_or_peek(call->action) && !call->has_charged_total &&
                         !admits(view, state, cost);
        if (changes && !is_denied)
            state->total.state = next_total(view, call, state, cost);
        if (changes && !is_denied ? commit_total(view, state)
                                  : pair_is_unchanged(&view->fair.area->total, state->seen))
            return (struct check_result){is_denied ? RESULT_DENIED : 0, .now = state->now};
        back_off(failures);
    }
}

struct check_result rate_decide(const struct view *view, struct call *call, uint64_t weight,
                                ratemap_decision *out)
{
    enum action action = call->action;
    uint64_t cost = view_cost(view, call->receipt.cost);
    struct rate_state state = {.weight = weight};

    if (action == ACTION_RELEASE || action == ACTION_RENEW)
        return (struct check_result){.flags = RESULT_DENIED};
    if (action == ACTION_RESET)
        return update_key(view, call->fingerprint, action, call->timing, 0)
                   ? (struct check_result){0}
                   : UNFINISHED;
    if (!read_key(view, call, &state.used))
        return UNFINISHED;

    struct check_result result = update_total(view, call, &state, cost);
    if (result.flags & RESULT_UNFINISHED)
        return result;
    if (result.flags == 0 && action != ACTION_PEEK && cost > 0) {
        bool charges = action == ACTION_CHECK || action == ACTION_CHARGE;

        call->has_charged_total = true;
        if (!update_key(view, call->fingerprint, charges ? ACTION_CHARGE : ACTION_REFUND,
                        call->timing, cost))
            return UNFINISHED;
        if (charges)
            key_name_note(view, call, state.now);
        else if (call->refunded)
            *call->refunded += units_to_tokens(&view->params, min_u64(cost, state.used));
        state.used =
            charges ? min_u64(state.used + cost, INT64_MAX) : subtract_or_zero(state.used, cost);
    }
    if (call->used)
        *call->used = units_to_tokens(&view->params, state.used);
    if (out)
        fill(view, &state, result.flags ? cost : 0, out);
    return result;
}

void rate_migrate(const struct view *view)
{
    struct rate_state state = {0};

    while (read_total(view, AS_LATEST, &state) && state.seen.tag != view->fair.table_offset &&
           !commit_total(view, &state))
        continue;
}

void rate_load(const struct view *view, const struct view *saved)
{
    struct rate_state state = {pair_load(&view->fair.area->total),
                               .now = policy_clock_latest(&view->policy_clock)};

    state.total.state =
        converted_total(view, saved, pair_load(&saved->fair.area->total), state.now);
    commit_total(view, &state);
}
