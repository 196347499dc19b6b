/* The scenarios that are explored in full. */
#pragma once

#include "concurrency/scheduler/scenario.h"

struct named_scenario {
    const char *name;
    bool spares_all; /* or else it is also played with the first caller killed at each write */
    bool needs_permits;
    bool needs_decisions;
    bool changes_algorithm; /* to the next row */

    /* All but its algorithms, its `keys` and a default `when_full`. */
    struct scenario cached;
};

extern const struct named_scenario named_scenarios[];
extern const size_t named_scenario_count;

struct scenario scenario_for(const struct named_scenario *named, size_t algorithm);
