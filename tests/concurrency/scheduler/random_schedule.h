/* Generates a schedule from a seed. Callers stall at random, most often around a write, for
 * anything from one step to the whole schedule. */
#pragma once

#include "concurrency/scheduler/scheduler.h"

/* Also chooses which callers are killed, and when. Valid until the next call. */
chooser *random_chooser(uint64_t seed, int dies_at[CALLERS_MAX]);
