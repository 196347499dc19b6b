/* Policy text for any algorithm. */
#pragma once

#include "algorithm/registry.h"

#define SECONDS(count) ((int64_t)(count) * (int64_t)NS_PER_SECOND)
#define DAYS(count)    SECONDS((int64_t)(count)*86400)

#define FOR_ALGORITHMS(index) for (size_t index = 0; (index) < ALGORITHM_COUNT; (index)++)

struct settings {
    char text[256];
};

/* A policy of a row of `algorithms` that admits `count` at once. */
struct settings algorithm_settings(size_t algorithm, int count, const char *period);

/* The same as a whole [policy p] section. */
struct settings policy_text(size_t algorithm, int count, const char *period, const char *more);
