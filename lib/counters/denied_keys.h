/* The list of the keys that a policy denies most, in fixed space.
 *
 * Recording a denial costs more than deciding it, so it has a rate limit of its own: 10,000 a
 * second for each policy, with an equal burst. Over that limit, one denial in 256 is recorded, and
 * counts 256 times.
 */
#pragma once

#include "counters/counters.h"

#define DENIAL_INTERVAL_NS (100 * NS_PER_US)
#define DENIAL_BURST_NS    NS_PER_SECOND
#define DENIAL_SAMPLING    256

/* The limit is a token bucket. Its word is never further ahead of the time than this, unless it is
 * corrupt or the caller gave a time that lags the clock. Neither of those is a flood. */
#define DENIAL_AHEAD_MAX_NS (2 * DENIAL_BURST_NS)

struct denial {
    uint64_t fingerprint;
    const void *key;
    size_t key_len;
    uint64_t now;
};

static inline bool denials_are_sampled(const struct policy_block *block, uint64_t now)
{
    uint64_t ahead = shared_load(&block->recorded_until_ns) - now;

    return ahead >= DENIAL_BURST_NS && ahead < DENIAL_AHEAD_MAX_NS;
}

void denied_keys_add(struct policy_block *block, struct denial denial, bool is_sample);

/* Call it after the denial is counted. The hash keeps keys that take turns from being missed. */
static ALWAYS_INLINE void denied_keys_record(struct policy_block *block, struct denial denial)
{
    bool is_sampled = denials_are_sampled(block, denial.now);

    if (unlikely(!is_sampled ||
                 fibonacci_hash(counters_checks_so_far(block)) <= UINT64_MAX / DENIAL_SAMPLING))
        denied_keys_add(block, denial, is_sampled);
}

/* Returns the number of keys, with the most denied first. */
size_t denied_keys_read(const struct denied_keys *list,
                        ratemap_denied_key keys[RATEMAP_DENIED_KEYS_MAX]);

void denied_keys_erase(struct denied_keys *list);
