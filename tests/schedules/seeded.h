/* Scenarios and schedules that are drawn from a seed. */
#pragma once

#include "schedules/scenario.h"

struct scenario seeded_scenario(uint64_t seed);

/* Valid until the next call. */
chooser *seeded_chooser(uint64_t seed, int dies_at[CALLERS_MAX]);
