/* ratemap_key_describe: one key's usage together with its records. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "check/bans.h"
#include "check/call.h"

static void add_record(const ratemap_record *record, void *context)
{
    ratemap_key_info *info = context;
    int64_t left_ns = record->duration_ns ? record->duration_ns : RATEMAP_NEVER;

    if (record->type == RATEMAP_RECORD_OVERRIDE) {
        if (record->weight > 0)
            snprintf(info->override, sizeof info->override, "weight %" PRIu64, record->weight);
        else
            snprintf(info->override, sizeof info->override, "%s",
                     record->limit ? record->limit : "unlimited");
        info->override_left_ns = left_ns;
    } else if (record->type == RATEMAP_RECORD_CREDIT) {
        info->credit = record->amount;
        info->credit_left_ns = left_ns;
    } else {
        snprintf(info->ban_reason, sizeof info->ban_reason, "%s", record->reason);
        info->ban_left_ns = left_ns;
    }
}

/* Returns whether the policy is a dry run. */
static bool read_view(const struct call *call, ratemap_key_info *info)
{
    urcu_bp_read_lock();
    const struct view *view = atomic_load(&call->policy->view);
    bool is_dry_run = view && view->policy.dry_run;

    if (view && view_has_credential(view, (struct span){call->key, call->key_len}))
        digest_format(call->fingerprint, info->shown_as);
    urcu_bp_read_unlock();
    return is_dry_run;
}

/* `used` is negative unless a fair share has set it. */
static void set_usage(ratemap_key_info *info, double used, uint64_t now)
{
    const ratemap_decision *decision = &info->decision;
    double credit = decision->reason == RATEMAP_REASON_UNREACHABLE ? 0 : info->credit;

    if (used < 0)
        used = decision->limit - (decision->remaining - credit) + decision->debt;

    /* Costs are in thousandths, so this only removes the rounding error of the subtraction. */
    if (isfinite(used) && used > 0)
        info->used = used < 1e12 ? (double)(int64_t)(used * 1e6 + 0.5) / 1e6 : used;
    if (decision->reset_after_ns > 0)
        info->next_reset_ns = clamp_wait(now + (uint64_t)decision->reset_after_ns);
}

int ratemap_key_describe(ratemap_policy *policy, const void *key, size_t key_len,
                         ratemap_key_info *info)
{
    ratemap_key_info filled = {0};
    struct call call = call_init(ACTION_PEEK, BY_CLOCK);
    int status = sized_is_valid(info, KEY_INFO_SIZE_MIN)
                     ? call_prepare(&call, policy, key, key_len, 1)
                     : RATEMAP_ERR_ARGUMENT;

    if (status < 0)
        return status;

    char digest[DIGEST_TEXT_SIZE];
    struct span name = digest_format(call.fingerprint, digest);
    ratemap_query query = {sizeof query, policy, .key = {name.start, name.length}};
    double used = -1;

    call.ignores_ban = true;
    call.used = &used;

    struct check_result result = call_run(&call, &filled.decision);
    if ((status = result_status(result)) < 0 ||
        (status = ratemap_record_list(policy->map, &query, add_record, &filled)) < 0)
        return status;

    /* A lease's result has no time. */
    set_usage(&filled, used,
              result.flags & RESULT_FROM_LEASE ? (uint64_t)ratemap_now(policy->map) : result.now);
    if (!read_view(&call, &filled) && filled.ban_left_ns != 0) {
        double remaining = filled.decision.remaining;
        decision_set_banned(&filled.decision, filled.ban_left_ns);
        filled.decision.remaining = remaining;
    }
    sized_fill(info, &filled, sizeof filled);
    return RATEMAP_OK;
}
