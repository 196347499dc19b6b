/* Table-driven tests: a list of checks of the key "key", each with its expected decision. */
#pragma once

#include "support/criterion_helpers.h"

/* One check, and its decision. Times are in seconds. */
struct expected_decision {
    double at;
    double cost;
    double remaining;
    double retry_after; /* 0: admitted; RATEMAP_NEVER: too costly */
    double reset_after;
    double delay;
};

void expect_decisions(ratemap_policy *policy, const struct expected_decision *rows, size_t count);

#define EXPECT_DECISIONS(policy, ...)                                                              \
    do {                                                                                           \
        const struct expected_decision rows[] = {__VA_ARGS__};                                     \
        expect_decisions(policy, rows, COUNT_OF(rows));                                            \
    } while (0)

#define DECISION(...) ((struct expected_decision){__VA_ARGS__})

#define ADMIT(at, cost, remaining, reset)        DECISION(at, cost, remaining, 0, reset, 0)
#define DELAY(at, cost, remaining, reset, delay) DECISION(at, cost, remaining, 0, reset, delay)
#define DENY(at, cost, remaining, retry, reset)  DECISION(at, cost, remaining, retry, reset, 0)
