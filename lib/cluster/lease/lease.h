/* A leased key as checks see it. Its slot holds a balance. Above 0, these are unspent tokens that
 * Redis has granted. Below 0, it is credit: tokens spent that Redis has not confirmed yet.
 *
 *   (A) Every admission is one CAS that lowers the balance, never below -overdraft. Only a grant, a
 *       confirmed report or an undo raises it. A crash can lose tokens but cannot create them.
 *   (B) Tokens are spent only before expires_ns. The syncer empties the balance before it moves
 *       that time into another window, and adds tokens afterwards. A check reads the slot, then
 *       that time, then the clock. If its CAS succeeds, the lease was valid during the call.
 *   (C) A report that leaves the key with no quota bars further credit until Redis has quota again.
 *       So a host never exceeds the limit by more than one overdraft.
 *   (D) Only the syncer frees a slot, and never while the slot has unreported credit. A key that
 *       finds no slot is not leased, and asks Redis every time.
 *
 * (B) needs the syncer's stores and a check's loads to stay in order, which release and acquire
 * guarantee. The rest of the side record caches Redis's last reply. It may be torn, so it never
 * admits a request. It counts tokens in transit to or from Redis as used. */
#pragma once

#include "cluster/lease/key_digest.h"
#include "cluster/lease/quota.h"
#include "region/format.h"
#include "table/insert.h"

/* The state word, from high to low bits: balance (46), term (8), low-water mark (6), flags (4). */
#define LEASE_BALANCE_SHIFT 18
#define LEASE_TERM_SHIFT    10
#define LEASE_LOW_SHIFT     4
#define LEASE_TERMS         255

/* In thousandths of a token. The field can hold several times this value. */
#define LEASE_BALANCE_MAX (INT64_C(1) << 43)

/* These numbers are stored in regions. */
enum {
    LEASE_ASKED = 1,  /* the syncer has been notified */
    LEASE_KNOWN = 2,  /* the side record describes this key */
    LEASE_BARRED = 4, /* (C) */
};

struct lease {
    int64_t balance;
    unsigned term;     /* of the syncer that manages the key; 0 for none */
    unsigned low_bits; /* the low-water mark is 2^low_bits - 1 */
    unsigned flags;
};

static inline int64_t lease_balance(uint64_t state)
{
    return (int64_t)state >> LEASE_BALANCE_SHIFT;
}

static inline struct lease lease_unpack(uint64_t state)
{
    return (struct lease){
        lease_balance(state),
        (unsigned)low_bits(state >> LEASE_TERM_SHIFT, LEASE_BALANCE_SHIFT - LEASE_TERM_SHIFT),
        (unsigned)low_bits(state >> LEASE_LOW_SHIFT, LEASE_TERM_SHIFT - LEASE_LOW_SHIFT),
        (unsigned)low_bits(state, LEASE_LOW_SHIFT),
    };
}

static inline uint64_t lease_pack(struct lease lease)
{
    return (uint64_t)lease.balance << LEASE_BALANCE_SHIFT | lease.term << LEASE_TERM_SHIFT |
           lease.low_bits << LEASE_LOW_SHIFT | lease.flags;
}

static inline uint64_t lease_with_balance(uint64_t state, int64_t balance)
{
    return (uint64_t)balance << LEASE_BALANCE_SHIFT | low_bits(state, LEASE_BALANCE_SHIFT);
}

static inline bool lease_is_low(uint64_t state)
{
    return lease_balance(state) < (int64_t)low_bits(UINT64_MAX, lease_unpack(state).low_bits);
}

/* Whether the check that stores this state must notify the syncer. */
static inline bool lease_needs_refill(uint64_t state)
{
    return lease_is_low(state) && !(state & LEASE_ASKED);
}

static inline struct lease_record *lease_record_of(const struct table *table,
                                                   const struct shared_pair *slot)
{
    return (struct lease_record *)table->cells + (slot - table->slots);
}

/* A slot's state, its expiry and the current time, read in that order. */
struct lease_snapshot {
    uint64_t state;
    const struct lease_record *record; /* NULL for a key with no slot */
    uint64_t expires_ns;
    uint64_t now;
};

static inline struct lease_snapshot lease_read(const struct table *table, struct slot_ref ref)
{
    const struct lease_record *record = lease_record_of(table, ref.slot);
    return (struct lease_snapshot){ref.seen.state, record, shared_load(&record->expires_ns), 0};
}

/* The balance, without any tokens that have expired. (B) */
static inline int64_t lease_available(struct lease_snapshot seen)
{
    int64_t balance = lease_balance(seen.state);
    return balance > 0 && seen.now >= seen.expires_ns ? 0 : balance;
}

/* Computes the state after `cost` is spent. False if the available tokens do not cover it. */
static ALWAYS_INLINE bool lease_debit(struct lease_snapshot seen, uint64_t cost, uint64_t *state)
{
    int64_t left = lease_available(seen) - (int64_t)cost;

    *state = lease_with_balance(seen.state, left);
    return left >= 0;
}

/* Stores `state`, unless the slot has changed since it was read. (A) */
static ALWAYS_INLINE bool lease_commit(struct slot_ref ref, uint64_t state)
{
    return cas128(ref.slot, ref.seen, (struct pair){ref.seen.tag, state});
}

static inline bool lease_is_known(const struct quota *quota, struct lease_snapshot seen)
{
    return (seen.state & LEASE_KNOWN) &&
           low_bits(shared_load(&seen.record->spare), QUOTA_SHAPE_BITS) == quota->shape;
}

enum spend_result {
    SPEND_OK,
    SPEND_ON_CREDIT,
    SPEND_DENIED, /* Redis recently had too little quota, and that answer is still cached */
    SPEND_UNKNOWN,
};

/* Decides a request with up to `credit` of overdraft. If it admits, commit `state`. */
enum spend_result lease_spend(const struct quota *quota, struct lease_snapshot seen, uint64_t cost,
                              uint64_t credit, uint64_t *state);

/* This host's estimate of the key's cluster-wide state. Available tokens count as unused. */
struct global_estimate {
    struct record record; /* of the quota's algorithm */
    uint64_t now;         /* by Redis's clock */
};

static ALWAYS_INLINE struct global_estimate lease_global_estimate(const struct algorithm *algorithm,
                                                                  const struct quota *quota,
                                                                  struct lease_snapshot seen)
{
    const struct params *params = &quota->params;
    bool is_known = lease_is_known(quota, seen);
    uint64_t now = (seen.now + (is_known ? shared_load(&seen.record->skew_ns) : 0)) & INT64_MAX;
    struct record record = {.state = is_known ? shared_load(&seen.record->global_state)
                                              : algorithm->initial_state(params, now, 0)};
    int64_t available = lease_available(seen);

    if (available > 0)
        record.state =
            algorithm->refund(params, record, now, cost_units(params, (uint64_t)available));
    else if (available < 0)
        record.state =
            algorithm->charge(params, record, now, cost_units(params, (uint64_t)-available));
    return (struct global_estimate){record, now};
}

/* How long to wait after SPEND_DENIED. */
uint64_t lease_wait(const struct quota *quota, struct lease_snapshot seen, uint64_t cost);

/* Write the digest before taking credit, because the syncer needs it for the report. Its checksum
 * covers the fingerprint, so a torn or stale digest reads as missing. */
void lease_write_digest(const struct table *table, struct slot_ref ref, struct key_digest name);
bool lease_read_digest(const struct table *table, struct slot_ref ref, struct key_digest *name);
