/* Helpers for the test programs that do not use Criterion. They exit on any error. */
#pragma once

#include <ratemap.h>

#include "support/policy_text.h"
#include "support/random.h"
#include "support/require.h"

struct policies_text {
    char text[2048];
};

/* Policy text with one policy per entry of `algorithms`, in that order. */
struct policies_text every_algorithm(const char *region, int count, const char *period, int keys);

ratemap *must_open(const char *text);
void must_apply(ratemap *map, const char *text);
void must_verify(ratemap *map);

/* A key's usage, rounded to the nearest integer. */
int used_by(ratemap_policy *policy, uint64_t key);

/* The program's optional COUNT argument, or `usual` if there is none. */
int count_argument(int argc, char **argv, int usual);
