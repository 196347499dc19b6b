/* The arguments and the reply of the Redis script. Each is a list of numbers in field order.
 * Amounts are in thousandths of a token, and times in microseconds on Redis's clock. */
#pragma once

#include "cluster/lease/quota.h"

/* Part of every Redis key. Change it when a record in Redis changes its meaning. Scripts are called
 * by digest, so hosts of different releases each run their own on the shared records. */
#define REDIS_KEY_VERSION "v1"

extern const char redis_script[];

/* The script uses the same numbers, and they are stored in regions. */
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
    int64_t charged_us; /* when the request to undo was charged */

    /* The next fields are sent only for a leased key. */
    int64_t returned, leased_us;
    int64_t owed, host, report; /* `owed` is charged once for each host and report number */

    /* The grant is a multiple of `step`, up to `most`. It exceeds `least` only up to half of one
     * host's share of the spare quota. */
    int64_t least, most, step, hosts;

    /* The rest is sent only with a calendar or a credit. These are the starts of four calendar
     * windows in a row. If Redis's time is in none of them, it replies with only that time. */
    int64_t window_starts_us[4];
    int64_t credit_id, credit_granted, credit_spent, credit_left_us;
};

struct script_reply {
    /* The decision, before any grant. A bucket's exact usage is used - part / period_us. */
    int64_t is_admitted, now_us, used, part, retry_us, reset_us, more_us, delay_us;

    int64_t spare_before; /* the spare quota before this call's charges */
    int64_t spare;        /* and after them; negative for a debt */
    int64_t granted;
    int64_t leased_us; /* identifies the lease when it is returned; equal within a window */
    int64_t ends_us;   /* of the window; 0 for a bucket */
    int64_t previous, current;
    int64_t refunded;    /* how much a refund lowered the usage */
    int64_t credit_left; /* present only if the call had a credit */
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
