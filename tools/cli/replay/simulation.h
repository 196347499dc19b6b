/* Deciding the sorted requests, as if every policy were enforced and had room for all its keys. */
#pragma once

#include "replay/traffic.h"

#define TIMELINE_STEPS_MAX 120

struct trial {
    struct tally tally;

    int64_t start_ns, step_ns;
    size_t step_count;
    struct tally steps[TIMELINE_STEPS_MAX];
};

/* Also fills in the traffic's tallies. There must be a request. Says why if it fails. */
bool trial_run(struct trial *trial, struct traffic *traffic, bool prints_decisions);
