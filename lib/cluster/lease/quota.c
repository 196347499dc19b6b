#include "cluster/lease/quota.h"

#include "algorithm/registry.h"
#include "base/hash.h"

struct quota quota_of(const struct policy *policy, uint64_t hosts, struct calendar_cache *calendar)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    const struct limit *limit = &policy->limit;
    struct quota quota = {
        .shape =
            low_bits(hash_checksum(limit, sizeof *limit) + policy->algorithm, QUOTA_SHAPE_BITS),
        .sharing = policy->sharing,
        .hosts = hosts,
        .has_windows = !(algorithm->takes & TAKES_BURST),
        .is_gradual = !(algorithm->takes & TAKES_ALIGN),
        .row = policy->algorithm,
        .algorithm = algorithm,
        .limit = *limit,
    };

    algorithm->prepare(limit, &quota.params);
    if (calendar)
        quota.params.window.calendar = calendar;
    quota.capacity_milli = quota.has_windows || limit->count_micro == 0
                               ? limit->count_micro / THOUSAND
                               : limit->burst_milli + limit->queue_milli;
    quota.horizon_ns = max_u64(min_u64(quota.params.window_ns, LEASE_HORIZON_NS), PERIOD_MIN_NS);
    return quota;
}
