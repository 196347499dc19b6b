/* How a check asks the syncer, and gets its answer. */
#pragma once

#include "cluster/lease/key_digest.h"
#include "cluster/lease/script_args.h"
#include "cluster/mailbox/leader.h"
#include "region/clock.h"

/* A process's view of the region's exchange. */
struct mailbox {
    struct mailbox_area *area; /* NULL until the region has one */
    struct leader_state *leader_state;
    struct region_clock clock;
};

/* Both travel as words, so their layout and their numbers are part of the region's format. One with
 * a purpose or a verdict that its reader does not know counts as unanswered. */
struct mailbox_request {
    uint64_t policy; /* its block's offset */
    uint64_t op;
    uint64_t cost; /* in thousandths */
    uint64_t fingerprint;
    struct key_digest name;
    uint64_t charged_us; /* for an undo, as its answer gave it */
};

enum reply_status {
    REPLY_UNREACHABLE = 0,
    REPLY_ADMITTED = 1, /* or done */
    REPLY_DENIED = 2,
};

struct mailbox_reply {
    uint64_t verdict;
    double remaining;
    double debt;
    int64_t retry_after_ns, reset_after_ns, more_after_ns, delay_ns;
    uint64_t charged_us;  /* by Redis's clock */
    uint64_t answered_ns; /* by the region's */
};

ASSERT_OFFSET(mailbox_request, op, 8);
ASSERT_OFFSET(mailbox_request, cost, 16);
ASSERT_OFFSET(mailbox_request, fingerprint, 24);
ASSERT_OFFSET(mailbox_request, name, 32);
ASSERT_OFFSET(mailbox_request, charged_us, 48);
ASSERT_SIZE(mailbox_request, 56);

ASSERT_OFFSET(mailbox_reply, remaining, 8);
ASSERT_OFFSET(mailbox_reply, debt, 16);
ASSERT_OFFSET(mailbox_reply, retry_after_ns, 24);
ASSERT_OFFSET(mailbox_reply, reset_after_ns, 32);
ASSERT_OFFSET(mailbox_reply, more_after_ns, 40);
ASSERT_OFFSET(mailbox_reply, delay_ns, 48);
ASSERT_OFFSET(mailbox_reply, charged_us, 56);
ASSERT_OFFSET(mailbox_reply, answered_ns, 64);
ASSERT_SIZE(mailbox_reply, 72);

static inline bool request_is_awaited(const struct mailbox_request *request)
{
    return request->op != SYNC_LEASE && request->op != SYNC_UNDO;
}

/* A request is known by a serial other than 0. Later ones have higher serials. */

/* Returns 0 if there is no room. `deadline_ns` is when the caller will stop waiting. */
uint64_t mailbox_post(const struct mailbox *mailbox, const struct mailbox_request *request,
                      uint64_t deadline_ns);

/* False while there is no answer. Otherwise the request is over. */
bool mailbox_collect(const struct mailbox *mailbox, uint64_t serial, struct mailbox_reply *answer);

/* Ends the request. True if it had been answered after all. */
bool mailbox_withdraw(const struct mailbox *mailbox, uint64_t serial, struct mailbox_reply *answer);

/* May end early. */
void mailbox_await(const struct mailbox *mailbox, uint64_t serial, uint64_t timeout_ns);

/* The rest is for the syncer. */

/* Writes the serials of the requests that are new, the oldest first, and returns how many. With
 * `scan_all` it also finds those that a dead process has left half announced. */
size_t mailbox_list(const struct mailbox *mailbox, bool scan_all, uint64_t serials[MAILBOX_CELLS]);

/* False if it has been withdrawn. */
bool mailbox_take(const struct mailbox *mailbox, uint64_t serial, struct mailbox_request *request);
bool mailbox_is_wanted(const struct mailbox *mailbox, uint64_t serial);
bool mailbox_answer(const struct mailbox *mailbox, uint64_t serial,
                    const struct mailbox_reply *answer);
