/* Decides the sorted requests as if every policy were enforced and had room for all its keys. */
#pragma once

#include "replay/traffic.h"

#define TIMELINE_STEPS_MAX 120

struct simulation {
    struct counts counts;

    int64_t start_ns, step_ns;
    size_t step_count;
    struct counts steps[TIMELINE_STEPS_MAX];
};

/* Also sets the counts in `traffic`, which must not be empty. Prints an error on failure. */
bool simulation_run(struct simulation *sim, struct traffic *traffic, bool prints_decisions);
