/* Every schedule of a scenario, but only one of those that differ just in the order of steps that
 * do not conflict: all of those give the same history.
 */
#pragma once

#include "concurrency/scheduler/scheduler.h"

/* Starts a search, and returns the chooser that plays its schedules. */
chooser *exhaustive_start(void);

/* Learns from the schedule that was just played. False if there are no more. */
bool exhaustive_advance(const struct schedule *schedule);
