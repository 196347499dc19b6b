#include "monitor/rate_history.h"

#include <stdlib.h>
#include <string.h>

#include "number.h"

/* Counters start again if a policy was removed and added between two readings. */
static double rate_of(uint64_t before, uint64_t after, int64_t passed_ns)
{
    uint64_t growth = after >= before ? after - before : after;
    return passed_ns > 0 ? (double)growth * (double)NS_PER_SECOND / (double)passed_ns : 0;
}

static void push_rate(double rates[TREND_LENGTH], uint64_t before, uint64_t after,
                      int64_t passed_ns)
{
    memmove(rates + 1, rates, (TREND_LENGTH - 1) * sizeof *rates);
    rates[0] = rate_of(before, after, passed_ns);
}

static void continue_trend(struct trend *trend, const struct history *history,
                           const struct policy_reading *now, int64_t at_ns)
{
    const struct policy_reading *then = reading_find(&history->latest, now->name);
    int64_t passed_ns = at_ns - history->latest.at_ns;

    if (!then)
        return;
    *trend = history->trends[then - history->latest.policies];
    push_rate(trend->allowed, then->stats.allowed, now->stats.allowed, passed_ns);
    push_rate(trend->denied, then->stats.denied + then->stats.would_deny,
              now->stats.denied + now->stats.would_deny, passed_ns);
    trend->fallback = rate_of(then->stats.fallback, now->stats.fallback, passed_ns);
    trend->waited = rate_of(then->stats.waited, now->stats.waited, passed_ns);
}

int history_advance(struct history *history, ratemap *map)
{
    struct history next = {0};
    int status = reading_take(&next.latest, map);

    if (next.latest.is_split)
        status = RATEMAP_ERR_SPLIT; /* what it would show is no longer the whole */
    next.trends = calloc(next.latest.count + 1, sizeof *next.trends);
    if (status < 0 || !next.trends) {
        history_free(&next);
        return status < 0 ? status : RATEMAP_ERR_MEMORY;
    }
    for (size_t i = 0; i < next.latest.count; i++)
        continue_trend(&next.trends[i], history, &next.latest.policies[i], next.latest.at_ns);
    if (history->trends)
        next.redis_calls = rate_of(history->latest.sync.calls, next.latest.sync.calls,
                                   next.latest.at_ns - history->latest.at_ns);
    history_free(history);
    *history = next;
    return RATEMAP_OK;
}

void history_free(struct history *history)
{
    reading_free(&history->latest);
    free(history->trends);
    history->trends = NULL;
}
