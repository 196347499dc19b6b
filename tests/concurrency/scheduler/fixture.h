/* Plays a scenario on a real region, as often as wanted, and records each history. */
#pragma once

#include "concurrency/scheduler/history.h"

struct performance {
    struct schedule schedule;
    struct history history;
};

/* Makes the region, and brings it to where the callers start. One scenario at a time. */
void stage_set(const struct scenario *scenario);
void stage_strike(void);

/* Plays one schedule, and then looks at every key. The result lasts until the next. */
const struct performance *stage_play(chooser *choose, const int dies_at[CALLERS_MAX]);
