#include "config/sharing.h"

#include "config/quantity.h"

enum { SCOPE_HOST, SCOPE_CLUSTER };

static const char *const scope_names[] = {[SCOPE_HOST] = "host", [SCOPE_CLUSTER] = "cluster"};

const char *const lease_names[] = {
    [LEASE_AUTO] = "auto",
    [LEASE_FIXED] = "fixed",
    [LEASE_OFF] = "off",
};

const char *const fallback_names[] = {
    [FALLBACK_LOCAL] = "local",
    [FALLBACK_ALLOW] = "allow",
    [FALLBACK_DENY] = "deny",
};

const char *scope_name(const struct sharing *sharing)
{
    return scope_names[sharing_is_cluster(sharing) ? SCOPE_CLUSTER : SCOPE_HOST];
}

/* The Redis script computes with doubles, which cannot represent finer units exactly. */
static bool fits_redis_precision(const struct limit *limit)
{
    return limit->count_micro % THOUSAND == 0 && limit->period_ns % NS_PER_US == 0;
}

static bool check_unused(const struct source *source, const struct entry *entry)
{
    return entry->line == 0 ||
           fail_at(source, entry->line,
                   "only a cluster policy uses %s; remove it, or add scope = cluster", entry->key);
}

static bool read_lease(const struct source *source, const struct entry *entry,
                       struct sharing *sharing)
{
    sharing->lease = LEASE_AUTO;
    if (entry->line == 0 || span_is(entry->value, "auto"))
        return true;

    sharing->lease = LEASE_OFF;
    if (span_is(entry->value, "off"))
        return true;

    bool is_number = entry->value.start[0] >= '0' && entry->value.start[0] <= '9';
    sharing->lease = LEASE_FIXED;
    if (is_number && !entry_amount(source, entry, LEASE_TOKENS_MAX, &sharing->lease_milli))
        return false;
    return sharing->lease_milli > 0 ||
           fail_entry(source, entry, "must be auto, off, or a number of tokens above 0");
}

static bool check_compatible(const struct source *source, struct sharing_entries entries,
                             const struct algorithm *algorithm, const struct sharing *sharing)
{
    if (algorithm->takes & TAKES_RESERVE)
        return fail_at(
            source, entries.scope->line,
            "fair-share cannot have scope = cluster, as it shares out the capacity of one "
            "host; give each host its own total");
    if (!(algorithm->takes & TAKES_CLUSTER))
        return fail_at(source, entries.scope->line,
                       "%s cannot have scope = cluster, as a permit belongs to its host's region; "
                       "divide the limit between the hosts",
                       algorithm->name);
    if (sharing_is_leased(sharing) && !(algorithm->takes & TAKES_LEASES))
        return fail_at(source, entries.lease->line ? entries.lease->line : entries.scope->line,
                       "%s cannot be leased, as it needs the time of each request; write "
                       "lease = off, or change the algorithm",
                       algorithm->name);
    if (sharing->lease == LEASE_OFF && sharing->overdraft_milli > 0)
        return fail_at(source, entries.overdraft->line,
                       "lease = off asks Redis for every check, so it has no overdraft; remove one "
                       "of the two");
    return true;
}

bool read_sharing(const struct source *source, struct sharing_entries entries,
                  const struct algorithm *algorithm, const struct limit *limit,
                  struct sharing *sharing)
{
    size_t scope = SCOPE_HOST, fallback = FALLBACK_LOCAL;

    if (!entry_choose(source, entries.scope, scope_names, COUNT_OF(scope_names), &scope))
        return false;
    if (scope == SCOPE_HOST)
        return check_unused(source, entries.lease) && check_unused(source, entries.overdraft) &&
               check_unused(source, entries.on_unreachable);

    if (!read_lease(source, entries.lease, sharing) ||
        !entry_amount(source, entries.overdraft, LEASE_TOKENS_MAX, &sharing->overdraft_milli) ||
        !entry_choose(source, entries.on_unreachable, fallback_names, COUNT_OF(fallback_names),
                      &fallback) ||
        !check_compatible(source, entries, algorithm, sharing))
        return false;
    sharing->fallback = (uint32_t)fallback;
    return fits_redis_precision(limit) ||
           fail_entry(source, entries.limit,
                      "is too precise for scope = cluster; give N at most 3 "
                      "decimal places, and the period in whole microseconds");
}

bool sharing_is_valid(const struct sharing *sharing, const struct algorithm *algorithm,
                      const struct limit *limit)
{
    unsigned needs = TAKES_CLUSTER | (sharing_is_leased(sharing) ? TAKES_LEASES : 0U);

    return sharing->lease < COUNT_OF(lease_names) && sharing->fallback < COUNT_OF(fallback_names) &&
           sharing->lease_milli <= LEASE_TOKENS_MAX * THOUSAND &&
           sharing->overdraft_milli <= LEASE_TOKENS_MAX * THOUSAND &&
           (!sharing_is_cluster(sharing) ||
            ((algorithm->takes & needs) == needs && fits_redis_precision(limit)));
}

/* The share is rounded down to a multiple of `step`, but is at least min(`whole`, `least`). */
static uint64_t share_of(uint64_t whole, uint64_t hosts, uint64_t step, uint64_t least)
{
    return max_u64(whole / hosts / step * step, min_u64(whole, least));
}

struct limit limit_share(const struct algorithm *algorithm, const struct limit *limit,
                         uint64_t hosts)
{
    uint64_t step = algorithm->takes & TAKES_BURST ? 1 : MILLION;
    uint64_t burst_milli = share_of(limit->burst_milli, hosts, 1, THOUSAND);

    return (struct limit){
        .count_micro = share_of(limit->count_micro, hosts, step, step),
        .period_ns = limit->period_ns,
        .burst_milli = burst_milli,
        .queue_milli =
            subtract_or_zero((limit->burst_milli + limit->queue_milli) / hosts, burst_milli),
    };
}
