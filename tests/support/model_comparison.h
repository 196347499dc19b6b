/* Runs a random sequence of calls, and requires every decision to match the reference model. */
#pragma once

#include "support/criterion_helpers.h"
#include "support/reference_model.h"

#define US ((int64_t)NS_PER_US)
#define MS ((int64_t)NS_PER_MS)

struct model_case {
    struct model_limit limit;
    int64_t grid_ns;  /* times are multiples of this, the tick that the policy may round to */
    int64_t slack_ns; /* allowed error, for a rate that is not a whole number of units per ns */
    int64_t grain_milli;
};

/* The policy under test. */
struct tested_policy {
    ratemap_policy *policy;
    int steps;
    int64_t first_ns;

    /* Optional, for a policy that ignores the time passed to each call. */
    void (*set_clock)(int64_t now_ns);

    /* Changes the policy's `keys`, which must not affect any decision. */
    void (*resize)(ratemap_policy *policy, const char *settings, int keys);
};

struct settings model_settings(const struct model_limit *limit);
void run_model_case(const struct model_case *model_case, struct tested_policy tested,
                    uint64_t first_seed);
