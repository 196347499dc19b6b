#pragma once

#include "concurrency/scheduler/fixture.h"

/* Prints the policy, the calls with their answers, and who wrote where. */
void print_account(const struct scenario *scenario, const struct performance *performance);
