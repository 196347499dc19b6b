/* Runs a scenario on a real region any number of times, and records each history. */
#pragma once

#include "concurrency/scheduler/history.h"

struct run_result {
    struct schedule schedule;
    struct history history;
};

/* Creates the region and runs the scenario's setup. Only one scenario can be active. */
void fixture_setup(const struct scenario *scenario);
void fixture_teardown(void);

/* Runs one schedule, and then peeks at every key. The result is valid until the next run. */
const struct run_result *fixture_run(chooser *choose, const int dies_at[CALLERS_MAX]);
