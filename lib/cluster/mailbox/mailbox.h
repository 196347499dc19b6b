/* The shared-memory mailbox that carries requests from checks to the syncer, and replies back. */
#pragma once

#include "cluster/lease/key_digest.h"
#include "cluster/lease/script_args.h"
#include "cluster/mailbox/leader.h"
#include "region/clock.h"

/* A process's view of the region's mailbox. */
struct mailbox {
    struct mailbox_area *area; /* NULL until the region has one */
    struct leader_state *leader_state;
    struct region_clock clock;
};

/* Requests and replies are stored in the region, so their layout and numbers are part of its
 * format. A message with an unknown op or verdict counts as unanswered. */
struct mailbox_request {
    uint64_t policy; /* the offset of the policy's block */
    uint64_t op;
    uint64_t cost; /* in thousandths */
    uint64_t fingerprint;
    struct key_digest name;
    uint64_t charged_us; /* for an undo: copied from the original reply */

    /* Nobody collects the reply. A syncer of release 1.0 answers anyway, and the cell expires. */
    uint64_t is_unawaited;
};

enum reply_status {
    REPLY_UNREACHABLE = 0,
    REPLY_ADMITTED = 1, /* also means success for other operations */
    REPLY_DENIED = 2,
};

struct mailbox_reply {
    uint64_t verdict;
    double remaining;
    double debt;
    int64_t retry_after_ns, reset_after_ns, more_after_ns, delay_ns;
    uint64_t charged_us;  /* by Redis's clock */
    uint64_t answered_ns; /* by the region's clock */

    /* The part of a refund's cost, in thousandths, that found nothing to refund. A syncer of
     * release 1.0 leaves it 0. */
    uint64_t unrefunded;
};

ASSERT_OFFSET(mailbox_request, op, 8);
ASSERT_OFFSET(mailbox_request, cost, 16);
ASSERT_OFFSET(mailbox_request, fingerprint, 24);
ASSERT_OFFSET(mailbox_request, name, 32);
ASSERT_OFFSET(mailbox_request, charged_us, 48);
ASSERT_OFFSET(mailbox_request, is_unawaited, 56);
ASSERT_SIZE(mailbox_request, 64);

ASSERT_OFFSET(mailbox_reply, remaining, 8);
ASSERT_OFFSET(mailbox_reply, debt, 16);
ASSERT_OFFSET(mailbox_reply, retry_after_ns, 24);
ASSERT_OFFSET(mailbox_reply, reset_after_ns, 32);
ASSERT_OFFSET(mailbox_reply, more_after_ns, 40);
ASSERT_OFFSET(mailbox_reply, delay_ns, 48);
ASSERT_OFFSET(mailbox_reply, charged_us, 56);
ASSERT_OFFSET(mailbox_reply, answered_ns, 64);
ASSERT_OFFSET(mailbox_reply, unrefunded, 72);
ASSERT_SIZE(mailbox_reply, 80);

static inline bool request_is_awaited(const struct mailbox_request *request)
{
    return request->op != SYNC_LEASE && request->op != SYNC_UNDO && !request->is_unawaited;
}

/* Each request has a non-zero serial number. Later requests have higher numbers. */

/* Returns the serial number, or 0 if the mailbox is full. The caller waits until `deadline_ns`. If
 * `is_shared`, the request's policy leaves some cells to the other policies. */
uint64_t mailbox_post(const struct mailbox *mailbox, const struct mailbox_request *request,
                      bool is_shared, uint64_t deadline_ns);

/* False if there is no reply yet. Otherwise the request is finished. */
bool mailbox_collect(const struct mailbox *mailbox, uint64_t serial, struct mailbox_reply *answer);

/* Finishes the request. True if it had already been answered. */
bool mailbox_withdraw(const struct mailbox *mailbox, uint64_t serial, struct mailbox_reply *answer);

/* Sleeps until the reply arrives or the timeout passes. It may return early. */
void mailbox_await(const struct mailbox *mailbox, uint64_t serial, uint64_t timeout_ns);

/* The remaining functions are for the syncer. */

/* Lists the new requests, oldest first, and returns their count. There are none for a syncer whose
 * `term` has ended. `scan_all` also finds requests whose `posted` bit was lost in a crash. */
size_t mailbox_list(const struct mailbox *mailbox, uint64_t term, bool scan_all,
                    uint64_t serials[MAILBOX_CELLS]);

/* False if the request has been withdrawn. */
bool mailbox_take(const struct mailbox *mailbox, uint64_t serial, struct mailbox_request *request);
bool mailbox_is_awaited(const struct mailbox *mailbox, uint64_t serial);
bool mailbox_answer(const struct mailbox *mailbox, uint64_t serial,
                    const struct mailbox_reply *answer);
