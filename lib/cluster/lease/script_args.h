/* What the script in Redis takes and returns: each a list of numbers, in the order of these fields.
 * Amounts are in thousandths, and times in microseconds by Redis's clock.
 */
#pragma once

#include "cluster/lease/quota.h"

/* Part of every key's name. It changes whenever a record in Redis changes its meaning. A script is
 * called by its digest, so hosts of two releases each run their own on the records that they share.
 */
#define REDIS_KEY_VERSION "v1"

extern const char redis_script[];

/* The script has these numbers, and they are stored in regions. */
enum sync_op {
    SYNC_LEASE = 0, /* no request is waiting */
    SYNC_CHECK = 1,
    SYNC_PEEK = 2,
    SYNC_CHARGE = 3,
    SYNC_REFUND = 4,
    SYNC_RESET = 5,
    SYNC_UNDO = 6,
};

struct script_args {
    int64_t kind, period_us, count, capacity, burst;
    int64_t op, cost;
    int64_t charged_us; /* of what is to be undone */

    /* The rest is left out unless the key is leased. */
    int64_t returned, leased_us;
    int64_t owed, host, report; /* charged only if the host has sent no such report yet */

    /* The lease is up to `most`, in multiples of `step`. Beyond `least`, it takes no more than half
     * of a host's share of what is spare. */
    int64_t least, most, step, hosts;
};

struct script_reply {
    /* The decision, before any lease. A bucket has used `part` ÷ period_us less than `used`. */
    int64_t is_admitted, now_us, used, part, retry_us, reset_us, more_us, delay_us;

    int64_t spare_before; /* any charge of this call's */
    int64_t spare;        /* after them all; below 0 for a debt */
    int64_t granted;
    int64_t leased_us; /* to give it back by; the same for all leases of one window */
    int64_t ends_us;   /* of the window; 0 for a bucket */
    int64_t previous, current;
};

static inline struct script_args script_args_for(const struct quota *quota, enum sync_op op,
                                                 uint64_t cost)
{
    const struct limit *limit = &quota->limit;

    return (struct script_args){
        .kind = quota->row,
        .period_us = (int64_t)(limit->period_ns / NS_PER_US),
        .count = (int64_t)(limit->count_micro / THOUSAND),
        .capacity = (int64_t)quota->capacity_milli,
        .burst = (int64_t)limit->burst_milli,
        .op = op,
        .cost = (int64_t)cost,
    };
}
