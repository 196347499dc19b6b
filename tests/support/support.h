/* What the library's tests share. */
#pragma once

#include <criterion/criterion.h>
#include <ratemap.h>

#include "support/random.h"
#include "support/settings.h"

/* Closes the test's maps and removes its directory. */
void clean_up(void);

#define SUITE(name) TestSuite(name, .fini = clean_up, .timeout = 120)

/* Opens policy text, or fails the test. */
PRINTF_LIKE(1, 2) ratemap *open_text(const char *format, ...);

/* The same for the body of one [policy p] section. */
PRINTF_LIKE(1, 2) ratemap_policy *open_policy(const char *format, ...);

/* The same for policy_text. */
ratemap_policy *open_algorithm(size_t algorithm, int count, const char *period, const char *more);

/* Gives the only policy of a map, p, another body; or fails the test. */
PRINTF_LIKE(2, 3) void apply_policy(ratemap_policy *policy, const char *format, ...);

ratemap_stats stats_of(ratemap_policy *policy);
uint64_t fingerprint(const ratemap_policy *policy, const char *key);

/* Puts the test's directory somewhere other than /tmp. Call it before scratch_path. */
void scratch_under(const char *parent);

/* A path in a directory of the test's own; valid until the test ends. */
const char *scratch_path(const char *name);
const char *write_file(const char *name, const void *bytes, size_t length);

/* These fail the test on an error. */
ratemap_decision check_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision peek_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision refund_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision charge_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);

/* What the key "key" has left. */
double remaining_at(ratemap_policy *policy, int64_t now_ns);

/* Checks the key made from a number. */
int check_number(ratemap_policy *policy, uint64_t number, int64_t now_ns, ratemap_decision *out);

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
