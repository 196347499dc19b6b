/* A schedule that is drawn from a seed. Callers are parked at random, most often around a write,
 * and for anything from one step to the whole schedule.
 */
#pragma once

#include "concurrency/scheduler/scheduler.h"

/* Also draws who dies when. Valid until the next call. */
chooser *random_chooser(uint64_t seed, int dies_at[CALLERS_MAX]);
