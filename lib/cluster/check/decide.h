/* Deciding for a key of a cluster policy: by its lease, or else by Redis, or else by
 * `on_unreachable`.
 */
#pragma once

#include "cluster/mailbox/sync_request.h"
#include "engine/view.h"

#define PENDING ((struct outcome){.flags = OUTCOME_UNFINISHED | OUTCOME_PENDING})

struct call;

/* Whether this process can reach Redis through a syncer. */
static inline bool remote_is_linked(const struct view *view, uint64_t now)
{
    return key_names_are_built && board_link(view->exchange->board, now) != LINK_DOWN;
}

/* Never waits. After OUTCOME_PENDING, call it again with the same errand; a call that has none has
 * asked nothing, and `out` then says that it may be admitted. */
struct outcome remote_decide(const struct view *view, struct call *call, ratemap_decision *out);

struct request remote_request(const struct view *view, const struct call *call,
                              enum purpose purpose, uint64_t cost);
