#include "config/summary.h"

#include <stdio.h>
#include <string.h>

#include "algorithm/registry.h"
#include "base/url.h"
#include "config/quantity.h"

struct formatted format_limit(const struct policy *policy)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    const struct limit *limit = &policy->limit;
    struct formatted count = format_decimal(limit->count_micro, MILLION), out;
    size_t size = sizeof out.text;

    if (algorithm->update)
        return (struct formatted){"counters for another limiter, which sets the limits"};
    if (limit->count_micro == 0)
        return (struct formatted){"denies everything"};
    if (algorithm->takes & TAKES_HOLD) {
        snprintf(out.text, size, "%.20s at once%.30s, each held for at most %.30s", count.text,
                 algorithm->description, format_duration(limit->period_ns).text);
        return out;
    }

    if (policy->calendar) {
        snprintf(out.text, size, "%.20s per calendar %s in %s", count.text,
                 calendar_unit_names[policy->calendar->unit], policy->calendar->zone_name);
        return out;
    }

    size_t used = (size_t)snprintf(out.text, size, "%.20s per %.32s%.60s", count.text,
                                   format_period(limit->period_ns).text, algorithm->description);
    if (algorithm->takes & TAKES_BURST)
        used += (size_t)snprintf(out.text + used, size - used, ", up to %.20s at once",
                                 format_decimal(limit->burst_milli, THOUSAND).text);
    if (algorithm->takes & TAKES_QUEUE)
        snprintf(out.text + used, size - used, " and %.20s waiting",
                 format_decimal(limit->queue_milli, THOUSAND).text);
    return out;
}

void summarize_policy(char *summary, size_t size, const struct policy *policy)
{
    size_t used = (size_t)snprintf(summary, size, "%s", format_limit(policy).text);

    if ((algorithms[policy->algorithm]->takes & TAKES_RESERVE) && used < size)
        used += (size_t)snprintf(summary + used, size - used, "; one key alone leaves %.20s free",
                                 format_decimal(policy->reserve_milli, THOUSAND).text);
    if (policy->wait.max_wait_ns > 0 && used < size)
        snprintf(summary + used, size - used, "; up to %.20s wait for at most %.30s",
                 format_decimal(policy->wait.max_waiters, 1).text,
                 format_duration(policy->wait.max_wait_ns).text);
}

struct formatted format_lease(const struct sharing *sharing)
{
    struct formatted out;

    if (sharing->lease == LEASE_FIXED)
        return format_decimal(sharing->lease_milli, THOUSAND);
    snprintf(out.text, sizeof out.text, "%s", lease_names[sharing->lease]);
    return out;
}

struct formatted format_sharing(const struct sharing *sharing, const struct policy *local_share)
{
    char how[40] = "asking Redis each time", overdraft[40] = "";
    struct formatted fallback = {"denies everything"}, out;

    if (sharing_is_leased(sharing))
        snprintf(how, sizeof how, "in leases %s%.14s",
                 sharing->lease == LEASE_AUTO ? "sized by demand" : "of ",
                 sharing->lease == LEASE_AUTO ? "" : format_lease(sharing).text);
    if (sharing->overdraft_milli > 0)
        snprintf(overdraft, sizeof overdraft, ", overdraft %.14s",
                 format_decimal(sharing->overdraft_milli, THOUSAND).text);
    if (sharing->fallback != FALLBACK_DENY)
        fallback = sharing->fallback == FALLBACK_LOCAL ? format_limit(local_share)
                                                       : (struct formatted){"admits everything"};
    snprintf(out.text, sizeof out.text, "shared by the cluster, %.28s%.26s; without Redis, %.104s",
             how, overdraft, fallback.text);
    return out;
}

static bool is_brace(char byte)
{
    return byte == '{' || byte == '}';
}

void summarize_lines(char *summary, size_t size, const char *lines)
{
    size_t used = 0;

    summary[0] = '\0';
    for (struct span rest = span_of(lines); rest.length > 0 && used < size;) {
        struct span value = span_cut(&rest, '\n'), key = span_trim(span_cut(&value, '='));
        used += (size_t)snprintf(summary + used, size - used, "%s%.*s%.*s", used ? "; " : "",
                                 (int)key.length, key.start, (int)value.length, value.start);
    }
    if (used >= size)
        memcpy(summary + size - sizeof "...", "...", sizeof "...");

    /* The stored form of a path encodes the braces of a placeholder. */
    summary[path_decode_if(span_of(summary), summary, is_brace)] = '\0';
}
