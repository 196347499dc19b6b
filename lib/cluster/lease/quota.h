/* A cluster policy's limit, with the values derived from it. */
#pragma once

#include "algorithm/cost.h"
#include "config/config.h"

/* A lease covers about this much time of a key's demand, or one window if that is shorter. */
#define LEASE_HORIZON_NS NS_PER_SECOND

#define QUOTA_SHAPE_BITS 16

struct quota {
    uint64_t capacity_milli;
    uint64_t shape; /* a hash of the limit, which detects replies cached under another limit */
    struct sharing sharing;
    uint64_t hosts;
    uint64_t horizon_ns;
    bool has_windows;
    bool is_gradual;     /* quota returns gradually, not all at the end of a window */
    bool shares_mailbox; /* the region has other cluster policies */
    uint32_t row;
    const struct algorithm *algorithm;
    struct limit limit;
    struct params params;

    /* These are set only in the quota of one key that has records. */
    bool is_override;
    struct {
        uint64_t id; /* 0 if the key has no credit */
        uint64_t granted_milli, left_milli;
        uint64_t left_ns;
    } credit;
};

/* `calendar` is the policy's, or NULL. */
struct quota quota_of(const struct policy *policy, uint64_t hosts, struct calendar_cache *calendar);

/* Rounds a cost up to the policy's granularity. */
static inline uint64_t quota_cost(const struct quota *quota, uint64_t milli)
{
    uint64_t grain = quota->params.grain_milli;
    return likely(milli == THOUSAND || grain == 1) ? milli : divide_up(milli, grain) * grain;
}
