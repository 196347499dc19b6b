/* A credit's balance is the state of its head.
 *
 *   (A) The balance falls by a CAS before the request is admitted, and rises only by what was
 *       taken. So a process that dies can lose credit, but cannot create it.
 *   (B) A call remembers what it has taken. If the record moves before the call can return that,
 *       its next attempt returns it to the successor.
 *
 * The balance is one word, so this needs no particular memory order.
 */
#include "check/credit.h"

#include "engine/decide.h"

bool credit_find(struct credit *credit, const struct view *view, uint64_t fingerprint,
                 enum timing timing)
{
    if (!view_find_record(view, fingerprint, RATEMAP_RECORD_CREDIT, &credit->ref))
        return false;
    if (!credit->ref.head.slot)
        return true;
    if (!record_read_fields(&credit->ref, &credit->data))
        return false;

    credit->left_ns =
        subtract_or_zero(credit->data.expires_ns, policy_clock_read(&view->policy_clock, timing));
    if (credit->left_ns == 0)
        credit->ref.head.slot = NULL;
    return true;
}

uint64_t credit_left_milli(const struct credit *credit)
{
    if (!credit->ref.head.slot)
        return 0;

    struct pair head = pair_load(credit->ref.head.slot);
    return min_u64(head.tag == credit->ref.head.seen.tag ? head.state : credit->ref.head.seen.state,
                   credit->data.credit.granted_milli);
}

void credit_add_to_quota(const struct credit *credit, struct key_view *key)
{
    if (!credit->ref.head.slot)
        return;

    struct quota *quota = &key_view_own(key)->quota;
    quota->credit.id = credit->data.credit.id;
    quota->credit.granted_milli = credit->data.credit.granted_milli;
    quota->credit.left_milli = credit_left_milli(credit);
    quota->credit.left_ns = credit->left_ns;
}

/* Adds up to `amount`, or takes it if that is negative. Returns the change, which is 0 if the
 * record has been replaced, or if it has too little and `is_partial` is not set. (A) */
static int64_t adjust(const struct credit *credit, int64_t amount, bool is_partial)
{
    struct slot_ref head = credit->ref.head;
    uint64_t granted =
        min_u64(shared_load(RECORD_WORD(&credit->ref, credit.granted_milli)), INT64_MAX);

    for (struct pair seen; (seen = pair_load(head.slot)).tag == head.seen.tag;) {
        uint64_t wanted = (uint64_t)(amount < 0 ? -amount : amount);
        uint64_t possible =
            min_u64(wanted, amount < 0 ? seen.state : subtract_or_zero(granted, seen.state));
        int64_t change = amount < 0 ? -(int64_t)possible : (int64_t)possible;

        if (possible < wanted && !is_partial)
            break;
        if (cas128(head.slot, seen, (struct pair){seen.tag, seen.state + (uint64_t)change}))
            return change;
    }
    return 0;
}

static bool has_moved(const struct credit *credit)
{
    return shared_load(&credit->ref.head.slot->tag) != credit->ref.head.seen.tag;
}

/* Returns false if the call must be repeated. (B) */
static bool give_back(const struct credit *credit, struct call *call)
{
    if (call->credit_milli > 0 && adjust(credit, (int64_t)call->credit_milli, true) == 0 &&
        has_moved(credit))
        return false;
    call->credit_milli = 0;
    return true;
}

void credit_set_left(const struct credit *credit, uint64_t left_milli)
{
    struct slot_ref head = credit->ref.head;

    cas128(head.slot, head.seen, (struct pair){head.seen.tag, left_milli});
}

/* Runs the call, or a peek, at another cost. */
static struct check_result decide_cost(const struct view *view, const struct call *call,
                                       enum action action, uint64_t cost_milli,
                                       ratemap_decision *out)
{
    struct call part = *call;

    part.action = action;
    part.receipt.cost = cost_milli;
    return decide_on_host(view, &part, out);
}

static uint64_t whole_cost(const struct view *view, const struct call *call)
{
    return divide_up(call->receipt.cost, view->params.grain_milli) * view->params.grain_milli;
}

/* The part of a cost, up to `most`, that the regular allowance covers. */
static uint64_t regular_part(const struct view *view, const ratemap_decision *decision,
                             uint64_t most)
{
    uint64_t grain = view->params.grain_milli;

    return min_u64((uint64_t)(decision->remaining * 1000) / grain * grain, most);
}

/* `result` is the regular allowance's denial. Each round asks it for less, so the loop ends. */
static struct check_result cover_shortfall(const struct credit *credit, const struct view *view,
                                           struct call *call, struct check_result result,
                                           ratemap_decision *out)
{
    uint64_t cost = whole_cost(view, call), regular = cost;
    bool takes = call->action == ACTION_CHECK;
    ratemap_decision last = *out;

    while (regular > 0) {
        regular = regular_part(view, &last, regular - view->params.grain_milli);

        int64_t shortfall = (int64_t)(cost - regular);
        if (credit_left_milli(credit) < (uint64_t)shortfall)
            return has_moved(credit) ? UNFINISHED : result;
        if (takes && adjust(credit, -shortfall, false) == 0)
            return UNFINISHED;
        call->credit_milli = takes ? (uint64_t)shortfall : 0;

        struct check_result part = decide_cost(view, call, call->action, regular, &last);
        if (!(part.flags & (RESULT_DENIED | RESULT_UNFINISHED))) {
            *out = last;
            return part;
        }
        if (!give_back(credit, call))
            return UNFINISHED;
        if (part.flags & RESULT_UNFINISHED)
            return part;
    }
    return result;
}

/* What neither covers becomes debt. */
static struct check_result charge(const struct credit *credit, const struct view *view,
                                  struct call *call, ratemap_decision *out)
{
    uint64_t cost = whole_cost(view, call);
    struct check_result result = decide_cost(view, call, ACTION_PEEK, 0, out);

    if (result.flags & RESULT_UNFINISHED)
        return result;

    call->credit_milli =
        (uint64_t)-adjust(credit, -(int64_t)(cost - regular_part(view, out, cost)), true);
    if (call->credit_milli == 0 && has_moved(credit))
        return UNFINISHED;

    result = decide_cost(view, call, ACTION_CHARGE, cost - call->credit_milli, out);
    if ((result.flags & (RESULT_DENIED | RESULT_UNFINISHED)) && !give_back(credit, call))
        return UNFINISHED;
    return result;
}

/* Credit is spent last, so it is refunded first. The call keeps the rest, in case it is repeated.
 * Returns false if it must be. */
static bool refund(const struct credit *credit, const struct view *view, struct call *call)
{
    uint64_t cost = whole_cost(view, call);
    uint64_t returned = (uint64_t)adjust(credit, (int64_t)cost, true);

    call->receipt.cost = cost - returned;
    if (call->refunded)
        *call->refunded += (double)returned / 1000;
    return returned > 0 || !has_moved(credit);
}

/* An undo starts with the credit that its check has taken. */
struct check_result credit_decide(const struct credit *credit, const struct view *view,
                                  struct call *call, ratemap_decision *out)
{
    if (!give_back(credit, call) || (call->action == ACTION_REFUND && !refund(credit, view, call)))
        return UNFINISHED;
    if (call->action == ACTION_CHARGE)
        return charge(credit, view, call, out);

    struct check_result result = decide_on_host(view, call, out);
    return is_check_or_peek(call->action) && result.flags == RESULT_DENIED
               ? cover_shortfall(credit, view, call, result, out)
               : result;
}
