/* Generates a scenario from a seed. */
#pragma once

#include "concurrency/scheduler/scenario.h"

struct scenario random_scenario(uint64_t seed);
