/* The latest reading, and the rates between it and those before. */
#pragma once

#include "metrics/snapshot.h"

#define TREND_LENGTH 64

/* Per second, the newest first. `denied` includes what a dry run would deny. */
struct trend {
    double allowed[TREND_LENGTH];
    double denied[TREND_LENGTH];
    double fallback, waited; /* the newest only */
};

/* Start with all zeros. */
struct history {
    struct reading latest;
    struct trend *trends; /* one for each of its policies */
    double redis_calls;   /* per second */
};

/* Takes a reading. Returns RATEMAP_OK or an error. */
int history_advance(struct history *history, ratemap *map);
void history_free(struct history *history);
