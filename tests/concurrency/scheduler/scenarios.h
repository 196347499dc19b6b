/* The scenarios that are explored exhaustively. */
#pragma once

#include "concurrency/scheduler/scenario.h"

struct named_scenario {
    const char *name;
    bool never_kills; /* otherwise it also runs with the first caller killed at each write */
    bool needs_permits;
    bool needs_decisions;
    bool changes_algorithm; /* to the next in the registry */

    /* scenario_for adds the algorithms, `keys` and a default `when_full`. */
    struct scenario base;
};

extern const struct named_scenario named_scenarios[];
extern const size_t named_scenario_count;

struct scenario scenario_for(const struct named_scenario *named, size_t algorithm);
