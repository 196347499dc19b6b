/* Enumerates the schedules of a scenario. Schedules that differ only in the order of independent
 * steps give the same history, so only one of them is run. */
#pragma once

#include "concurrency/scheduler/scheduler.h"

/* Starts a search, and returns the chooser that runs its schedules. */
chooser *exhaustive_start(void);

/* Moves past the schedule that has just run. Returns false if there are no more. */
bool exhaustive_advance(const struct schedule *schedule);
