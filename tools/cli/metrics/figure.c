#include "metrics/figure.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define COUNTER(field) #field, #field "_total", FIGURE_COUNTER, offsetof(ratemap_stats, field)
#define TOKENS(field)  #field, #field "_tokens_total", FIGURE_TOKENS, offsetof(ratemap_stats, field)

const struct figure common_figures[FIGURES_MAX + 1] = {
    {COUNTER(allowed), "Checks that were admitted."},
    {COUNTER(denied), "Checks that were denied."},
    {COUNTER(delayed), "Admitted checks that were told to wait."},
    {COUNTER(would_deny), "Checks that were admitted only because of dry_run."},
    {COUNTER(ran_dry), "Charges that left a key with less than 1 remaining."},
    {COUNTER(evicted), "Live keys that lost their slot."},
    {COUNTER(table_full),
     "Requests whose key found no slot, and that when_full allowed or denied."},
    {"live_keys", "live_keys", FIGURE_GAUGE, offsetof(ratemap_stats, live_keys),
     "Keys that have something charged."},
    {"capacity", "capacity_keys", FIGURE_GAUGE, offsetof(ratemap_stats, capacity),
     "Live keys that the policy has room for."},
    {0},
};

const struct figure cluster_figures[FIGURES_MAX + 1] = {
    {COUNTER(fallback), "Checks that on_unreachable decided, as Redis could not be asked."},
    {COUNTER(waited), "Checks that had to ask the syncer."},
    {COUNTER(leases), "Batches of tokens that Redis has granted."},
    {TOKENS(leased), "Tokens that Redis has granted in leases."},
    {TOKENS(returned), "Leased tokens that were given back unused."},
    {TOKENS(overdrawn), "Tokens that were admitted on credit."},
    {0},
};

double figure_tokens(const struct figure *figure, const ratemap_stats *stats)
{
    double tokens;
    memcpy(&tokens, (const char *)stats + figure->offset, sizeof tokens);
    return tokens;
}

uint64_t figure_count(const struct figure *figure, const ratemap_stats *stats)
{
    uint64_t count;
    memcpy(&count, (const char *)stats + figure->offset, sizeof count);
    return count;
}

struct number_text figure_text(const struct figure *figure, const ratemap_stats *stats)
{
    struct number_text number;

    if (figure->kind == FIGURE_TOKENS)
        return format_amount(figure_tokens(figure, stats));
    snprintf(number.text, sizeof number.text, "%" PRIu64, figure_count(figure, stats));
    return number;
}

double mean_lease(const ratemap_stats *stats)
{
    return stats->leases > 0 ? stats->leased / (double)stats->leases : 0;
}
