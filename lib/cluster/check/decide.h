/* Deciding for a key of a cluster policy: by its lease, or else by Redis, or else by
 * `on_unreachable`.
 */
#pragma once

#include "cluster/mailbox/sync_request.h"
#include "engine/view.h"

#define PENDING ((struct check_result){.flags = RESULT_UNFINISHED | RESULT_PENDING})

struct call;

/* Whether this process can reach Redis through a syncer. */
static inline bool cluster_is_reachable(const struct view *view, uint64_t now)
{
    return key_digest_is_available && leader_link(view->mailbox->leader_state, now) != LINK_DOWN;
}

/* Never waits. After RESULT_PENDING, call it again with the same errand; a call that has none has
 * asked nothing, and `out` then says that it may be admitted. */
struct check_result cluster_decide(const struct view *view, struct call *call,
                                   ratemap_decision *out);

struct mailbox_request cluster_make_request(const struct view *view, const struct call *call,
                                            enum sync_op op, uint64_t cost);
