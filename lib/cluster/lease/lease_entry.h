/* A leased key as the syncer sees it: what to send to Redis and how to apply the reply. Each key
 * has at most one call in flight. The invariants are in lease.h.
 *
 * A slot records the term of the syncer that manages it, and every CAS here requires that term. So
 * a replaced syncer cannot add tokens that its successor has already added.
 *
 * A successor returns the tokens that it finds. They leave the slot in such a CAS before Redis is
 * told, so only one syncer returns them. */
#pragma once

#include "cluster/lease/script_args.h"
#include "cluster/lease/sizing.h"

/* The syncer's state that all lease entries of one policy share. */
struct lease_owner {
    const struct quota *quota;
    const struct table *table;
    unsigned term; /* 1 to LEASE_TERMS */
    int64_t host;  /* with a report number, identifies a report in Redis */
    int64_t reports;
    uint64_t overloaded_until_ns; /* until then, exhausted keys keep their slots */
    bool is_draining;             /* request no more leases */
    uint64_t (*now)(const void *clock);
    const void *clock;
};

struct lease_entry {
    struct lease_owner *owner;
    struct quota *own_quota; /* NULL unless the key has an override or a credit */
    struct shared_pair *slot;
    uint64_t tag;
    uint64_t due_ns; /* when to call lease_entry_review */
    bool must_drain; /* return the tokens: the limit changed or the syncer is stopping */
    bool is_adopted; /* the tokens were leased by an earlier syncer, and must be returned */

    struct demand demand;
    int64_t baseline;         /* the balance, ignoring spending since the last measurement */
    uint64_t sample_start_ns; /* of the sample that detects a drop in demand */
    uint64_t sample_spent;

    int64_t owed; /* credit reported but not confirmed; resent under the same report number */
    int64_t report;
    int64_t leased_us;
    uint64_t ends_ns; /* the earliest time at which the window can end */
    uint64_t sent_ns;
    uint64_t exhausted_since_ns;
    uint64_t exhausted_until_ns;
};

static inline const struct quota *lease_entry_quota(const struct lease_entry *entry)
{
    return entry->own_quota ? entry->own_quota : entry->owner->quota;
}

/* Takes over a slot for this term. False if, since `ref` was read, the slot has changed its key or
 * another syncer has taken it. */
bool lease_entry_adopt(struct lease_entry *entry, struct lease_owner *owner, struct slot_ref ref);

enum next_step {
    NEXT_WAIT, /* until due_ns */
    NEXT_SEND, /* send `args`, then call one of the lease_entry_on_ functions */
    NEXT_GONE, /* the slot no longer belongs to this entry */
};

/* Refills, returns or reports tokens. Call it at due_ns and after a check's refill notice. */
enum next_step lease_entry_review(struct lease_entry *entry, struct script_args *args);

/* Decides a request as a check would, but without credit. `seen` receives the resulting state. */
enum spend_result lease_entry_spend(struct lease_entry *entry, enum sync_op op, uint64_t cost,
                                    struct lease_snapshot *seen);

/* Prepares a request that Redis must decide. `queued` is the cost of those waiting behind it. */
enum next_step lease_entry_prepare_request(struct lease_entry *entry, struct script_args *args,
                                           uint64_t queued);

void lease_entry_on_reply(struct lease_entry *entry, const struct script_reply *reply);
void lease_entry_on_send_failure(struct lease_entry *entry, const struct script_args *args);
void lease_entry_on_no_reply(struct lease_entry *entry);
