/* Prints a failing or replayed schedule. */
#pragma once

#include "concurrency/scheduler/fixture.h"

/* Prints the policy, the calls with their results, and each caller's writes. */
void print_history(const struct scenario *scenario, const struct run_result *result);
