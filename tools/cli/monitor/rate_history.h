/* The latest snapshot, and the request rates computed from successive snapshots. */
#pragma once

#include "metrics/snapshot.h"

#define RATE_SAMPLES 64

/* Rates per second, newest first. `denied` includes requests that a dry run would deny. */
struct policy_rates {
    double allowed[RATE_SAMPLES];
    double denied[RATE_SAMPLES];
    double fallback, waited; /* no history is kept for these */
};

/* Initialize to zero. */
struct rate_history {
    struct snapshot latest;
    struct policy_rates *rates; /* one per policy in `latest` */
    double redis_calls;         /* per second */
};

/* Takes a new snapshot. Returns RATEMAP_OK or an error code. */
int rate_history_update(struct rate_history *history, ratemap *map);
void rate_history_free(struct rate_history *history);
