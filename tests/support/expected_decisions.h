/* Worked examples: checks of the key "key", each with the decision that it must get. */
#pragma once

#include "support/support.h"

/* One check, and its decision. Times are in seconds. */
struct row {
    double at;
    double cost;
    double remaining;
    double retry_after; /* 0: admitted; RATEMAP_NEVER: too costly */
    double reset_after;
    double delay;
};

void expect_rows(ratemap_policy *policy, const struct row *rows, size_t count);

#define EXPECT_ROWS(policy, ...)                                                                   \
    do {                                                                                           \
        const struct row rows[] = {__VA_ARGS__};                                                   \
        expect_rows(policy, rows, COUNT_OF(rows));                                                 \
    } while (0)

#define ROW(...) ((struct row){__VA_ARGS__})

#define ADMIT(at, cost, remaining, reset)        ROW(at, cost, remaining, 0, reset, 0)
#define DELAY(at, cost, remaining, reset, delay) ROW(at, cost, remaining, 0, reset, delay)
#define DENY(at, cost, remaining, retry, reset)  ROW(at, cost, remaining, retry, reset, 0)
