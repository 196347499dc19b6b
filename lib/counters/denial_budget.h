/* Recording a denial costs more than deciding it, so it has a rate limit of its own: 10,000 a
 * second for each policy, with an equal burst. Over that limit, one denial in 256 is recorded, and
 * counts 256 times. The keys that were recorded last have a separate budget, so that a flood from a
 * few of them does not hide another key's first denial.
 *
 * These words decide only how much is recorded. So a store may be lost or late, and needs no order.
 */
#pragma once

#include "counters/counters.h"

#define DENIAL_INTERVAL_NS (100 * NS_PER_US)
#define DENIAL_BURST_NS    NS_PER_SECOND
#define DENIAL_SAMPLING    256

/* A budget is a token bucket. Its word is never further ahead of the time than this, unless it is
 * corrupt or the caller gave a time that lags the clock. Neither of those is a flood. */
#define DENIAL_AHEAD_MAX_NS (2 * DENIAL_BURST_NS)

struct denial {
    uint64_t fingerprint;
    const void *key;
    size_t key_len;
    uint64_t now;
};

static ALWAYS_INLINE shared_word *recent_denial(struct denial_budget *budget, uint64_t fingerprint)
{
    return &budget->recent[(fingerprint >> 8) % RECENT_DENIALS];
}

static ALWAYS_INLINE shared_word *budget_for(struct denial_budget *budget, uint64_t fingerprint)
{
    return &budget->until_ns[shared_load(recent_denial(budget, fingerprint)) == fingerprint];
}

static ALWAYS_INLINE bool denials_are_sampled(struct denial_budget *budget, uint64_t fingerprint,
                                              uint64_t now)
{
    uint64_t ahead = shared_load(budget_for(budget, fingerprint)) - now;

    return ahead >= DENIAL_BURST_NS && ahead < DENIAL_AHEAD_MAX_NS;
}

/* `counted` grows with each denial. The hash keeps keys that take turns from being missed. */
static ALWAYS_INLINE bool is_in_sample(uint64_t counted)
{
    return fibonacci_hash(counted) <= UINT64_MAX / DENIAL_SAMPLING;
}

/* Racing callers can spend the last token together, and so overdraw the bucket. */
static inline void denial_budget_spend(struct denial_budget *budget, uint64_t fingerprint,
                                       uint64_t now, bool is_sample)
{
    shared_word *until_ns = budget_for(budget, fingerprint);
    uint64_t ahead = shared_load(until_ns) - now;

    if (!is_sample)
        shared_store_relaxed(until_ns,
                             now + (ahead < DENIAL_AHEAD_MAX_NS ? ahead : 0) + DENIAL_INTERVAL_NS);
    shared_store_relaxed(recent_denial(budget, fingerprint), fingerprint);
}
