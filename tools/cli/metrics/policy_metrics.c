#include "metrics/policy_metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define IN_POLICY(field) offsetof(struct policy_snapshot, field)
#define RECORDS(field)   #field, #field, METRIC_GAUGE, IN_POLICY(records.field)
#define COUNTER(field)   #field, #field "_total", METRIC_COUNTER, IN_POLICY(stats.field)
#define TOKENS(field)    #field, #field "_tokens_total", METRIC_FLOAT_COUNTER, IN_POLICY(stats.field)

const struct metric common_metrics[METRICS_MAX + 1] = {
    {COUNTER(allowed), "Checks admitted."},
    {COUNTER(denied), "Checks denied."},
    {COUNTER(delayed), "Checks admitted with a delay."},
    {COUNTER(would_deny), "Checks that would have been denied without dry_run."},
    {COUNTER(ran_dry), "Charges that left a key with less than 1 remaining."},
    {COUNTER(evicted), "Live keys evicted to make room for new keys."},
    {COUNTER(table_full), "Checks decided by when_full because the table was full."},
    {"live_keys", "live_keys", METRIC_GAUGE, IN_POLICY(stats.live_keys),
     "Keys with unexpired usage."},
    {"capacity", "capacity_keys", METRIC_GAUGE, IN_POLICY(stats.capacity),
     "Configured number of keys."},
    {0},
};

const struct metric record_metrics[METRICS_MAX + 1] = {
    {RECORDS(bans), "Keys that are banned."},
    {COUNTER(bans_started), "Bans that the policy's ban setting has started on this host."},
    {RECORDS(overrides), "Keys with an override."},
    {RECORDS(credits), "Keys with credit."},
    {0},
};

const struct metric cluster_metrics[METRICS_MAX + 1] = {
    {COUNTER(fallback), "Checks decided by on_unreachable because Redis was unreachable."},
    {COUNTER(waited), "Checks that waited for the syncer."},
    {COUNTER(leases), "Leases granted by Redis."},
    {TOKENS(leased), "Tokens leased from Redis."},
    {TOKENS(returned), "Leased tokens returned to Redis unused."},
    {TOKENS(overdrawn), "Tokens admitted from the overdraft, ahead of a lease."},
    {0},
};

const struct metric capacity_metrics[METRICS_MAX + 1] = {
    {"in_use", "in_use", METRIC_FLOAT_GAUGE, IN_POLICY(stats.in_use),
     "Permits that are held, or a fair share's recent rate per period."},
    {"limit", "limit", METRIC_FLOAT_GAUGE, IN_POLICY(info.count),
     "A fair share's total, or the permits that concurrency gives each key."},
    {"waiting", "waiting", METRIC_GAUGE, IN_POLICY(stats.waiting),
     "Requests that are waiting for a permit."},
    {COUNTER(reclaimed), "Permits freed because the process that held them had ended."},
    {COUNTER(unowned), "Permits whose holder could not be recorded, so only hold frees them."},
    {0},
};

double metric_as_double(const struct metric *metric, const struct policy_snapshot *policy)
{
    double tokens;
    memcpy(&tokens, (const char *)policy + metric->offset, sizeof tokens);
    return tokens;
}

uint64_t metric_as_integer(const struct metric *metric, const struct policy_snapshot *policy)
{
    uint64_t count;
    memcpy(&count, (const char *)policy + metric->offset, sizeof count);
    return count;
}

struct number_text metric_text(const struct metric *metric, const struct policy_snapshot *policy)
{
    struct number_text number;

    if (metric_is_float(metric))
        return format_amount(metric_as_double(metric, policy));
    snprintf(number.text, sizeof number.text, "%" PRIu64, metric_as_integer(metric, policy));
    return number;
}

double mean_lease(const ratemap_stats *stats)
{
    return stats->leases > 0 ? stats->leased / (double)stats->leases : 0;
}
