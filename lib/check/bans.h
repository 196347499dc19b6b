/* Finding, starting and ending bans while checking. None of this takes a lock. */
#pragma once

#include "base/address.h"
#include "engine/fill_decision.h"

/* A decision that starts a ban with `ban_scope = client` has the fingerprint of the ban's record in
 * this one of its `reserved` words. */
enum { STARTED_CLIENT_BAN };

static inline int64_t time_left_ns(uint64_t until_ns, uint64_t now)
{
    return until_ns >= NO_END ? RATEMAP_NEVER : (int64_t)subtract_or_zero(until_ns, now);
}

static inline void decision_set_banned(ratemap_decision *out, int64_t left_ns)
{
    out->status = RATEMAP_DENIED;
    out->allowed = false;
    out->reason = RATEMAP_REASON_BANNED;
    out->remaining = 0;
    out->retry_after_ns = left_ns;
    out->more_after_ns = left_ns == RATEMAP_NEVER ? 0 : left_ns;
    if (out->reset_after_ns < out->more_after_ns)
        out->reset_after_ns = out->more_after_ns;
}

/* Bans a key that its limit has denied, and updates the decision. `last` is the key's ban that has
 * ended, if it has one. The result is UNFINISHED if another caller was faster. */
struct check_result ban_start(const struct view *view, const struct call *call,
                              const struct record_ref *last, struct check_result denial,
                              ratemap_decision *out);

/* Ends a ban, and forgets its step. Returns false if its head has changed. */
bool ban_end(const struct record_ref *ban);

/* If the decision has started a ban with `ban_scope = client`, bans the address for as long. Do not
 * call it inside a read-side section. */
void ban_client(const ratemap_decision *decision, const struct address *address);
