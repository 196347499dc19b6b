/* A ban comes first. Then the key's override or its policy decides, then its credit pays for what
 * that denies, and a denial that remains may start a ban. */
#include "check/with_records.h"

#include <math.h>

#include "check/bans.h"
#include "check/credit.h"
#include "check/permits.h"
#include "cluster/check/decide.h"
#include "engine/decide.h"
#include "fair_share/decide.h"

static bool is_unlimited(const struct key_view *key)
{
    return key->is_in_force && (key->data.flags & RECORD_UNLIMITED);
}

static struct check_result report_unlimited(const struct view *view, enum timing timing,
                                            ratemap_decision *out)
{
    decision_init(view, true, RATEMAP_REASON_OK, out);
    out->limit = out->remaining = INFINITY;
    out->window_ns = 0;
    return (struct check_result){RESULT_UNLIMITED,
                                 .now = policy_clock_read(&view->policy_clock, timing)};
}

static bool has_decision(enum action action)
{
    return is_check_or_peek(action) || action == ACTION_CHARGE || action == ACTION_REFUND;
}

static uint64_t weight_of(const struct key_view *key, const struct call *call)
{
    return key->is_in_force && (key->data.flags & RECORD_WEIGHT)
               ? max_u64(min_u64(key->data.weight, RATEMAP_WEIGHT_MAX), 1)
               : weight_in(call->flags);
}

/* A permit that was taken before the override can still be released. */
static struct check_result decide_by_limit(struct key_view *key, const struct credit *credit,
                                           struct call *call, ratemap_decision *out)
{
    struct check_result result;

    if (!has_decision(call->action))
        out = NULL;
    if (out && is_unlimited(key))
        return report_unlimited(key->view, call->timing, out);

    if (view_is_fair_share(key->view)) /* no credit can raise its total */
        return fair_share_decide(key->view, call, weight_of(key, call), out);
    if (key->view->local) {
        credit_add_to_quota(credit, key);
        result = cluster_decide(key->view, call, out);
    } else {
        result = credit->ref.head.slot ? credit_decide(credit, key->view, call, out)
                                       : decide_on_host(key->view, call, out);
    }
    if (out && !result.error && !(result.flags & (RESULT_UNFINISHED | RESULT_FALLBACK)))
        out->remaining += (double)credit_left_milli(credit) / 1000;
    return result;
}

/* Only the limit's own denial starts one, and a peek only as a part of a check. */
static bool starts_ban(const struct view *view, const struct call *call, struct check_result result)
{
    return call_is_check(call) && view->policy.ban.step_count > 0 && !view->policy.dry_run &&
           !(result.flags & (RESULT_TABLE_FULL | RESULT_FALLBACK)) &&
           !call_must_reclaim(view, call, result.now);
}

struct check_result decide_with_records(const struct view *view, struct call *call,
                                        ratemap_decision *out)
{
    ratemap_decision unwanted = {0};
    struct key_view key;
    struct credit credit;
    struct record_ref ban;
    int status = key_view_find(&key, view, call->fingerprint, call->timing);

    out = out ? out : &unwanted;
    if (status < 0)
        return (struct check_result){.error = status};
    if (status != 0 || !view_find_record(view, call->fingerprint, RATEMAP_RECORD_BAN, &ban) ||
        !credit_find(&credit, view, call->fingerprint, call->timing) ||
        (call->action == ACTION_RESET && ban.head.slot && !ban_end(&ban)))
        return UNFINISHED;

    if (ban.head.slot && is_check_or_peek(call->action) && !call->ignores_ban) {
        uint64_t now = policy_clock_read(&view->policy_clock, call->timing);

        if (now < ban.head.seen.state) {
            decision_init(key.view, false, RATEMAP_REASON_BANNED, out);
            decision_set_banned(out, time_left_ns(ban.head.seen.state, now));
            return (struct check_result){RESULT_DENIED | RESULT_BANNED, .now = now};
        }
    }

    struct check_result result = decide_by_limit(&key, &credit, call, out);
    if (!(result.flags & RESULT_DENIED) || !is_check_or_peek(call->action))
        return result;

    result.flags |=
        RESULT_HAS_REASON | (out->reason == RATEMAP_REASON_TOO_COSTLY ? RESULT_TOO_COSTLY : 0);
    return starts_ban(view, call, result) ? ban_start(view, call, &ban, result, out) : result;
}
