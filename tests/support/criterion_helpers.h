/* Helpers for Criterion tests: maps that are closed automatically, and calls that assert
 * success. */
#pragma once

#include <criterion/criterion.h>
#include <ratemap.h>

#include "support/policy_text.h"
#include "support/random.h"
#include "support/temp_dir.h"

/* Closes the test's maps and removes its directory. */
void clean_up(void);

void skip_test(const char *why);

#define SUITE(name) TestSuite(name, .fini = clean_up, .timeout = 120)

/* Opens policy text, or fails the test. */
PRINTF_LIKE(1, 2) ratemap *open_text(const char *format, ...);

/* The same for the body of one [policy p] section. */
PRINTF_LIKE(1, 2) ratemap_policy *open_policy(const char *format, ...);

/* The same for the text that policy_text builds. */
ratemap_policy *open_algorithm(size_t algorithm, int count, const char *period, const char *more);

/* Replaces the body of a map's only policy, p, or fails the test. */
PRINTF_LIKE(2, 3) void apply_policy(ratemap_policy *policy, const char *format, ...);

/* These fail the test on an error. */
ratemap *open_url(const char *url);
ratemap_policy *define(ratemap *map, const char *definition);

ratemap_stats stats_of(ratemap_policy *policy);
uint64_t fingerprint(const ratemap_policy *policy, const char *key);

/* These fail the test on an error. */
ratemap_decision check_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision peek_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision refund_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);
ratemap_decision charge_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns);

/* The remaining quota of the key "key". */
double remaining_at(ratemap_policy *policy, int64_t now_ns);

/* Checks the key that consists of the bytes of `number`. */
int check_number(ratemap_policy *policy, uint64_t number, int64_t now_ns, ratemap_decision *out);

/* Makes `count` checks with the real clock, and returns how many were admitted. */
int admitted_of(ratemap_policy *policy, const char *key, int count);

ratemap_request request_for(ratemap_policy *policy, const char *key, double cost);
