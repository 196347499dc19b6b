#include "config/override.h"

#include <inttypes.h>
#include <stdio.h>

#include "algorithm/registry.h"
#include "config/quantity.h"

/* "month", "15m" or "s" */
static struct formatted format_per(const struct policy *policy, uint64_t period_ns)
{
    struct formatted out = format_symbols(period_ns);

    if (policy->calendar)
        snprintf(out.text, sizeof out.text, "%s", calendar_unit_names[policy->calendar->unit]);
    else if (out.text[0] == '1' && out.text[1] > '9')
        memmove(out.text, out.text + 1, strlen(out.text));
    return out;
}

static bool read_rate(const struct source *source, const struct entry *entry,
                      const struct policy *policy, struct limit *limit)
{
    enum calendar_unit unit;

    if (!entry_rate(source, entry, limit, &unit))
        return false;

    bool needs_calendar = unit >= CALENDAR_MONTH && !policy->calendar;
    if (algorithms[policy->algorithm]->takes & TAKES_BURST)
        return !needs_calendar ||
               fail_entry(source, entry, "follows the calendar, but policy %s does not; write %s",
                          policy->name, format_symbols(limit->period_ns).text);

    /* A month and a year are stored with nominal lengths, but are not 30 or 365 days. */
    bool has_varying_period = policy->calendar && policy->calendar->unit >= CALENDAR_MONTH;
    return (limit->period_ns == policy->limit.period_ns &&
            (unit >= CALENDAR_MONTH) == has_varying_period) ||
           fail_entry(source, entry, "must keep the period of policy %s; write N/%s", policy->name,
                      format_per(policy, policy->limit.period_ns).text);
}

bool entry_override(const struct source *source, const struct entry *entry,
                    const struct policy *policy, uint64_t burst_milli, struct limit *limit)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];

    *limit = (struct limit){.burst_milli = burst_milli};
    if (burst_milli > 0 && !(algorithm->takes & TAKES_BURST))
        return fail_at(source, entry->line, "policy %s is a %s, which has no burst; leave it out",
                       policy->name, algorithm->name);
    if (burst_milli > algorithm->count_max * THOUSAND)
        return fail_at(source, entry->line, "the burst is too large; the maximum is %" PRIu64,
                       algorithm->count_max);
    if (!(algorithm->takes & TAKES_HOLD ? entry_permits(source, entry, limit)
                                        : read_rate(source, entry, policy, limit)) ||
        !limit_check(source, entry, algorithm, limit))
        return false;

    *limit = override_with_bucket(policy, *limit, burst_milli > 0);
    return sharing_is_valid(&policy->sharing, algorithm, limit) ||
           fail_entry(source, entry, "is too precise for a cluster policy; round it");
}

struct limit override_with_bucket(const struct policy *policy, struct limit limit, bool has_burst)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    struct limit own = limit_with_defaults(algorithm, limit);
    struct limit usual = limit_with_defaults(algorithm, policy->limit);

    if (has_burst)
        own.burst_milli = limit.burst_milli;
    else if (policy->limit.burst_milli != usual.burst_milli)
        own.burst_milli = policy->limit.burst_milli;
    if (policy->limit.queue_milli != usual.queue_milli)
        own.queue_milli = policy->limit.queue_milli;
    return own;
}

struct limit override_fitted(const struct policy *policy, struct limit limit)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    uint64_t most = algorithm->count_max, period_ns = policy->limit.period_ns;
    bool has_period = limit.period_ns >= PERIOD_MIN_NS && limit.period_ns <= PERIOD_MAX_NS;

    if (algorithm->takes & TAKES_BURST) {
        period_ns = has_period ? limit.period_ns : period_ns;
        uint64_t fastest = min_u64(period_ns * BUCKET_RATE_MAX_PER_NS, most);
        return (struct limit){min_u64(limit.count_micro, fastest * MILLION), period_ns,
                              min_u64(limit.burst_milli, most * THOUSAND),
                              min_u64(limit.queue_milli, most * THOUSAND)};
    }

    uint64_t count_micro = limit.count_micro;
    if (has_period && limit.period_ns != period_ns && !(algorithm->takes & TAKES_HOLD))
        count_micro =
            divide_wide((uint128)count_micro * period_ns + limit.period_ns - 1, limit.period_ns);
    return (struct limit){min_u64(divide_up(count_micro, MILLION), most) * MILLION, period_ns, 0,
                          0};
}

struct formatted format_override(const struct policy *policy, const struct limit *limit)
{
    struct formatted out = format_decimal(limit->count_micro, MILLION);
    size_t used = strlen(out.text);

    if (!(algorithms[policy->algorithm]->takes & TAKES_HOLD))
        snprintf(out.text + used, sizeof out.text - used, "/%.40s",
                 format_per(policy, limit->period_ns).text);
    return out;
}
