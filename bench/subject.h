/* The things that are timed: a policy over some keys, or the floor. */
#pragma once

#include <ratemap.h>

#define KEY_BYTES        12
#define CHECKS_PER_ROUND 1000000

/* CHECKS_PER_ROUND keys, laid out in the order of their use. */
struct traffic {
    char (*keys)[KEY_BYTES];
    uint32_t distinct;
};

struct subject {
    const struct traffic *traffic;
    ratemap *map;
    ratemap_policy *policy;
};

struct round {
    double ns_per_check;
    uint64_t admitted;
};

/* These exit on failure. */

/* `distinct` keys, each used equally often, in a seeded random order. */
struct traffic traffic_make(uint32_t distinct);

/* `settings` is the body of a [policy] section. Every key is in the table on return. */
struct subject subject_open(const char *settings, const struct traffic *traffic);

enum usage { NO_DECISION, FULL_DECISION, CHECK_AND_RELEASE };

struct round subject_run(const struct subject *subject, enum usage usage);

/* Nanoseconds for each key. */
double subject_apply(const struct subject *subject, const char *settings);
double subject_count_keys(const struct subject *subject);

/* What any limiter must do: read the clock and swap one word. */
double floor_run(void);
