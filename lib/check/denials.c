#include "check/denials.h"

#include "counters/denied_keys.h"

ratemap_reason denial_reason(const struct view *view, uint32_t flags, uint64_t cost_milli)
{
    bool is_too_costly = flags & RESULT_HAS_REASON
                             ? flags & RESULT_TOO_COSTLY
                             : view_cost(view, cost_milli) > view->params.capacity;

    if (flags & RESULT_WOULD_DENY)
        return RATEMAP_REASON_DRY_RUN;
    if (flags & RESULT_BANNED)
        return RATEMAP_REASON_BANNED;
    if (flags & RESULT_FALLBACK)
        return RATEMAP_REASON_UNREACHABLE;
    if (flags & RESULT_TABLE_FULL)
        return RATEMAP_REASON_TABLE_FULL;
    if (is_too_costly)
        return RATEMAP_REASON_TOO_COSTLY;
    return view_is_fair_share(view) ? RATEMAP_REASON_OVERLOADED : RATEMAP_REASON_LIMIT;
}

/* A key of no length is logged by its digest alone. */
static void add_to_log(struct denial_log log, struct denial denial, uint64_t salt,
                       ratemap_reason reason, bool is_sample)
{
    struct logged_denial entry = {denial.fingerprint ^ salt,
                                  reason,
                                  denial.now,
                                  is_sample ? DENIAL_SAMPLING : 1,
                                  {denial.now, .policy = policy_id(salt)}};

    if (denial.key_len <= LOGGED_KEY_BYTES) {
        entry.details.key_length = (uint32_t)denial.key_len;
        memcpy(entry.details.key, denial.key, denial.key_len);
    }
    denial_log_add(log, &entry, false);
}

void denial_record(const struct view *view, struct denial denial, uint32_t flags,
                   uint64_t cost_milli, bool is_sample)
{
    struct denial listed = denial;
    char digest[DIGEST_TEXT_SIZE];

    denial_budget_spend(&view->block->denial_budget, denial.fingerprint, denial.now, is_sample);
    if (view_has_credential(view, (struct span){denial.key, denial.key_len})) {
        listed.key = digest;
        listed.key_len = digest_format(denial.fingerprint, digest).length;
        denial.key_len = 0;
    }
    denied_keys_add(view->block, listed, is_sample);
    if (view->denial_log.area)
        add_to_log(view->denial_log, denial, view->salt, denial_reason(view, flags, cost_milli),
                   is_sample);
}

void denial_record_client(struct denial_log log, struct denial denial, bool is_sample)
{
    add_to_log(log, denial, 0, RATEMAP_REASON_BANNED, is_sample);
}
