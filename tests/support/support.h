/* For the Criterion suites: maps that close themselves, and calls that fail the test on an error.
 */
#pragma once

#include <criterion/criterion.h>
#include <ratemap.h>

#include "support/random.h"
#include "support/scratch.h"
#include "support/settings.h"

/* Closes the test's maps and removes its directory. */
void clean_up(void);

void skip_test(const char *why);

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

/* These fail the test on an error. */
ratemap_decision check_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision peek_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision refund_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision charge_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);

/* What the key "key" has left. */
double remaining_at(ratemap_policy *policy, int64_t now_ns);

/* Checks the key made from a number. */
int check_number(ratemap_policy *policy, uint64_t number, int64_t now_ns, ratemap_decision *out);

/* How many of that many checks, by the clock, are admitted. */
int admitted_of(ratemap_policy *policy, const char *key, int count);

ratemap_request request_for(ratemap_policy *policy, const char *key, double cost);
