#include "monitor/rate_history.h"

#include <stdlib.h>
#include <string.h>

#include "number.h"

/* A counter restarts from 0 if its policy was removed and added again between two snapshots. */
static double rate_of(uint64_t before, uint64_t after, int64_t elapsed_ns)
{
    uint64_t growth = after >= before ? after - before : after;
    return elapsed_ns > 0 ? (double)growth * (double)NS_PER_SECOND / (double)elapsed_ns : 0;
}

static void push_rate(double rates[RATE_SAMPLES], uint64_t before, uint64_t after,
                      int64_t elapsed_ns)
{
    memmove(rates + 1, rates, (RATE_SAMPLES - 1) * sizeof *rates);
    rates[0] = rate_of(before, after, elapsed_ns);
}

static void update_policy_rates(struct policy_rates *rates, const struct rate_history *history,
                                const struct policy_snapshot *now, int64_t at_ns)
{
    const struct policy_snapshot *then = snapshot_find_policy(&history->latest, now->name);
    int64_t elapsed_ns = at_ns - history->latest.at_ns;

    if (!then)
        return;
    *rates = history->rates[then - history->latest.policies];
    push_rate(rates->allowed, then->stats.allowed, now->stats.allowed, elapsed_ns);
    push_rate(rates->denied, then->stats.denied + then->stats.would_deny,
              now->stats.denied + now->stats.would_deny, elapsed_ns);
    rates->fallback = rate_of(then->stats.fallback, now->stats.fallback, elapsed_ns);
    rates->waited = rate_of(then->stats.waited, now->stats.waited, elapsed_ns);
}

int rate_history_update(struct rate_history *history, ratemap *map)
{
    struct rate_history next = {0};
    int status = snapshot_take(&next.latest, map);

    if (next.latest.is_split)
        status = RATEMAP_ERR_SPLIT; /* the counters no longer cover all processes */
    next.rates = calloc(next.latest.count + 1, sizeof *next.rates);
    if (status < 0 || !next.rates) {
        rate_history_free(&next);
        return status < 0 ? status : RATEMAP_ERR_MEMORY;
    }
    for (size_t i = 0; i < next.latest.count; i++)
        update_policy_rates(&next.rates[i], history, &next.latest.policies[i], next.latest.at_ns);
    if (history->rates)
        next.redis_calls = rate_of(history->latest.sync.calls, next.latest.sync.calls,
                                   next.latest.at_ns - history->latest.at_ns);
    rate_history_free(history);
    *history = next;
    return RATEMAP_OK;
}

void rate_history_free(struct rate_history *history)
{
    snapshot_free(&history->latest);
    free(history->rates);
    history->rates = NULL;
}
