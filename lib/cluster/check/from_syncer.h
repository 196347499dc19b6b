/* Asks the syncer to decide a call in Redis, and converts its reply to a decision. */
#pragma once

#include "cluster/mailbox/sync_request.h"
#include "engine/view.h"

/* Whether this process can reach Redis through a syncer. */
static inline bool cluster_is_reachable(const struct view *view, uint64_t now)
{
    return key_digest_is_available && leader_link(view->mailbox->leader_state, now) != LINK_DOWN;
}

struct mailbox_request cluster_make_request(const struct view *view, const struct call *call,
                                            enum sync_op op, uint64_t cost);

/* Sends the call's sync request. Returns false if the syncer cannot be asked. */
bool cluster_send(const struct view *view, const struct call *call, uint64_t cost);

struct check_result cluster_read_reply(const struct view *view, const struct mailbox_reply *reply,
                                       ratemap_decision *out);

/* Sends a call whose reply nobody waits for. False if the mailbox is full. */
bool cluster_post(const struct view *view, const struct call *call, uint64_t cost);
