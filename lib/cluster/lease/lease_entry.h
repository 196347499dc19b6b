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
struct keeper {
    const struct quota *quota;
    const struct table *table;
    unsigned term; /* 1 to LEASE_TERMS */
    int64_t host;  /* with `reports`, names a report in Redis */
    int64_t reports;
    bool is_closing; /* it takes no more leases */
    uint64_t (*now)(const void *clock);
    const void *clock;
};

struct holding {
    struct keeper *keeper;
    struct shared_pair *slot;
    uint64_t tag;
    uint64_t due_ns;  /* for holding_review */
    bool is_recalled; /* the limit has changed, or the syncer is stopping */

    struct demand demand;
    int64_t mark;        /* what the balance would be if nothing had been spent since the measure */
    uint64_t watched_ns; /* for a slump */
    uint64_t watched_spent;

    int64_t owed; /* reported, but not confirmed: it is sent again under the same number */
    int64_t report;
    int64_t leased_us;
    uint64_t ends_ns; /* of the window, at the earliest */
    uint64_t sent_ns;
    uint64_t drought_began_ns;
    uint64_t drought_ends_ns;
};

/* False if the slot has changed hands. */
bool holding_adopt(struct holding *holding, struct keeper *keeper, struct slot_ref place);

enum next_step {
    NEXT_REST, /* until due_ns */
    NEXT_SEND, /* the order; and then call one of the last three below */
    NEXT_GONE, /* the slot is no longer this holding's */
};

/* Call it when it is due, and when a check has given notice. */
enum next_step holding_review(struct holding *holding, struct order *order);

/* Decides a request as a check would, but with no credit. `seen` is the key afterwards. */
enum spend_result holding_draw(struct holding *holding, enum sync_op op, uint64_t cost,
                               struct lease_snapshot *seen);

/* For a request that Redis must decide. `queued` is the cost of those that are waiting behind it.
 */
enum next_step holding_ask(struct holding *holding, struct order *order, uint64_t queued);

void holding_settle(struct holding *holding, const struct reply *reply);
void holding_unsent(struct holding *holding, const struct order *order);
void holding_unanswered(struct holding *holding);
