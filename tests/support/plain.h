/* What the tests that run without Criterion share. */
#pragma once

#include <ratemap.h>

#include "support/random.h"
#include "support/require.h"
#include "support/settings.h"

struct policies_text {
    char text[2048];
};

/* A policy for each row of `algorithms`, in that order. */
struct policies_text every_algorithm(const char *region, int count, const char *period, int keys);

/* So long that nothing expires in a test, and such that no clock-aligned window ends in one. */
const char *endless_period(void);

ratemap *must_open(const char *text);
void must_apply(ratemap *map, const char *text);
void must_verify(ratemap *map);

/* What a key has used, to the nearest whole. */
int used_by(ratemap_policy *policy, uint64_t key);

/* The program's one optional argument, or `usual`. */
int count_argument(int argc, char **argv, int usual);
