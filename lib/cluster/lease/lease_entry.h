/* A leased key as the syncer sees it: what to send to Redis, and what to make of the reply. There
 * is at most one order out for a key. lease.h has the invariants.
 *
 * A slot names the term of the syncer that looks after it, and every swap here requires that term.
 * So a syncer that has been replaced cannot credit what its successor has credited.
 */
#pragma once

#include "cluster/lease/script_args.h"
#include "cluster/lease/sizing.h"

/* What all the keys of a policy share. */
struct lease_owner {
    const struct quota *quota;
    const struct table *table;
    unsigned term; /* 1 to LEASE_TERMS */
    int64_t host;  /* with `reports`, names a report in Redis */
    int64_t reports;
    bool is_draining; /* it takes no more leases */
    uint64_t (*now)(const void *clock);
    const void *clock;
};

struct lease_entry {
    struct lease_owner *owner;
    struct shared_pair *slot;
    uint64_t tag;
    uint64_t due_ns; /* for lease_entry_review */
    bool must_drain; /* the limit has changed, or the syncer is stopping */

    struct demand demand;
    int64_t baseline; /* what the balance would be if nothing had been spent since the measure */
    uint64_t sample_start_ns; /* for a slump */
    uint64_t sample_spent;

    int64_t owed; /* reported, but not confirmed: it is sent again under the same number */
    int64_t report;
    int64_t leased_us;
    uint64_t ends_ns; /* of the window, at the earliest */
    uint64_t sent_ns;
    uint64_t exhausted_since_ns;
    uint64_t exhausted_until_ns;
};

/* False if the slot has changed hands. */
bool lease_entry_adopt(struct lease_entry *entry, struct lease_owner *owner, struct slot_ref place);

enum next_step {
    NEXT_WAIT, /* until due_ns */
    NEXT_SEND, /* the order; and then call one of the last three below */
    NEXT_GONE, /* the slot is no longer this holding's */
};

/* Call it when it is due, and when a check has given notice. */
enum next_step lease_entry_review(struct lease_entry *entry, struct script_args *args);

/* Decides a request as a check would, but with no credit. `seen` is the key afterwards. */
enum spend_result lease_entry_spend(struct lease_entry *entry, enum sync_op op, uint64_t cost,
                                    struct lease_snapshot *seen);

/* For a request that Redis must decide. `queued` is the cost of those that are waiting behind it.
 */
enum next_step lease_entry_prepare_request(struct lease_entry *entry, struct script_args *args,
                                           uint64_t queued);

void lease_entry_on_reply(struct lease_entry *entry, const struct script_reply *reply);
void lease_entry_on_send_failure(struct lease_entry *entry, const struct script_args *args);
void lease_entry_on_no_reply(struct lease_entry *entry);
