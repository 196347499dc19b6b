/* How much to lease and how often to ask. These heuristics trade calls to Redis against unused
 * tokens, and cannot cause over-admission. Amounts are in thousandths of a token. */
#pragma once

#include "cluster/lease/lease.h"

/* A demand sample covers at least this many expected requests, to make false drops rare. */
#define DEMAND_SAMPLE_REQUESTS 16

/* A denied host tries to wait until quota for this many requests has accumulated. */
#define REFILL_BATCH_REQUESTS 128

struct demand {
    uint64_t amount; /* spent in about the last horizon; a burst is not extrapolated */
    uint64_t step;   /* the latest cost */
    uint64_t measured_ns;
    uint64_t active_ns;
};

static inline uint64_t scale_by(uint64_t amount, uint64_t times, uint64_t over)
{
    return divide_wide((uint128)amount * times, over);
}

/* Adds what was spent since the last call. At a steady rate, `amount` tends to rate × horizon. */
static inline void demand_measure(struct demand *demand, const struct quota *quota, uint64_t spent,
                                  uint64_t now)
{
    uint64_t elapsed_ns = subtract_or_zero(now, demand->measured_ns);
    uint64_t amount = min_u64(demand->amount + spent, LEASE_BALANCE_MAX);

    demand->amount = scale_by(amount, quota->horizon_ns, quota->horizon_ns + elapsed_ns);
    demand->measured_ns = now;
    if (spent > 0)
        demand->active_ns = now;
}

/* How long a key keeps its tokens while it spends none. */
static inline uint64_t lease_idle_timeout_ns(const struct quota *quota)
{
    return max_u64(2 * quota->horizon_ns, 100 * NS_PER_MS);
}

struct lease_size {
    uint64_t least; /* granted even beyond the host's share, because it will soon be spent */
    uint64_t most;
};

/* A key seen only once gets no lease. `left_ns` is the time left in the window, or any value beyond
 * the horizon if there is no window. */
static inline struct lease_size lease_size(const struct quota *quota, const struct demand *demand,
                                           uint64_t available, uint64_t left_ns)
{
    uint64_t horizon_ns = quota->horizon_ns;
    uint64_t usable_ns = min_u64(min_u64(left_ns, horizon_ns) / 4 * 5, horizon_ns);
    uint64_t usable = subtract_or_zero(scale_by(demand->amount, usable_ns, horizon_ns), available);
    uint64_t most = quota->sharing.lease == LEASE_FIXED
                        ? quota->sharing.lease_milli
                        : subtract_or_zero(demand->amount, demand->step + available);

    return (struct lease_size){min_u64(min_u64(demand->amount / 4, usable), most), most};
}

/* A refill is requested when a quarter to a half of the balance is left. */
static inline unsigned lease_low_bits(int64_t balance)
{
    return balance >= 4 ? bits_for((uint64_t)balance) - 2 : 0;
}

/* How long to sample before deciding that demand has dropped. */
static inline uint64_t demand_sample_ns(const struct quota *quota, const struct demand *demand)
{
    uint64_t needed_ns = scale_by(demand->step, DEMAND_SAMPLE_REQUESTS * quota->horizon_ns,
                                  max_u64(demand->amount, 1));

    return max_u64(needed_ns, max_u64(quota->horizon_ns / 64, 5 * NS_PER_MS));
}

static inline bool demand_has_dropped(const struct quota *quota, const struct demand *demand,
                                      uint64_t spent, uint64_t elapsed_ns)
{
    return spent < scale_by(demand->amount, elapsed_ns, quota->horizon_ns) / 4;
}

/* How long a denial is cached. A reset or a returned lease can free quota early, so the time starts
 * short and grows while the key stays exhausted. If quota returns quickly, the time exceeds
 * `wait_ns`, because otherwise Redis would be asked for every token. */
static inline uint64_t denial_ttl_ns(const struct quota *quota, uint64_t step, uint64_t wait_ns,
                                     uint64_t exhausted_ns, uint64_t left_ns)
{
    uint64_t horizon_ns = quota->horizon_ns;
    uint64_t step_ns =
        scale_by(step, quota->limit.period_ns, max_u64(quota->limit.count_micro / THOUSAND, 1));
    uint64_t batch_ns = scale_by(step_ns, REFILL_BATCH_REQUESTS * quota->hosts, 1);
    uint64_t pause_ns = max_u64(exhausted_ns, min_u64(wait_ns, horizon_ns / 32));

    pause_ns = min_u64(pause_ns, wait_ns > horizon_ns
                                     ? horizon_ns
                                     : min_u64(max_u64(batch_ns, horizon_ns / 16), horizon_ns / 8));
    pause_ns = min_u64(pause_ns, max_u64(left_ns / 2, horizon_ns / 128));
    return quota->is_gradual && step_ns < horizon_ns / 32 ? pause_ns : min_u64(pause_ns, wait_ns);
}
