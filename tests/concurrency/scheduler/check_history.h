/* Checks the history of one run: statuses, counters and linearizability. */
#pragma once

#include "concurrency/scheduler/fixture.h"

/* Returns a description of the fault, or NULL. The text is valid until the next call. */
const char *find_fault(const struct scenario *scenario, const struct run_result *result);
