/* Scenarios that are drawn from a seed. */
#pragma once

#include "concurrency/scheduler/scenario.h"

struct scenario seeded_scenario(uint64_t seed);
