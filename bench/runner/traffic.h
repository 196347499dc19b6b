/* The keys that a round checks. They are generated in advance, in order of use. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runner/job.h"

#define KEY_BYTES 12

/* The longest interval of a job that sets `repeats`. */
#define BOUNDED_INTERVAL_MAX 8192

struct key {
    char bytes[KEY_BYTES];
};

enum order {
    ORDER_UNIFORM,
    ORDER_ZIPF, /* the k-th key is drawn in proportion to 1/k */
    ORDER_IN_TURN,
    ORDER_NEW, /* keys that have not been seen; for one process */
};

/* Every process of a job uses the same random numbers, so their intervals have equal lengths. */
struct source {
    const struct job *job;
    uint64_t process;
    uint64_t random;
    uint64_t drawn;
};

/* An interval is a run of keys that is timed without a break. */
struct traffic {
    struct key *keys;
    size_t *interval_lengths;
    size_t intervals;
};

/* "id:000000042" */
struct key key_numbered(uint64_t number);
uint64_t number_of_key(const struct key *key);

/* In [0, 1). */
double random_fraction(uint64_t *random);

/* From 0 to count - 1. */
uint64_t random_zipf(uint64_t *random, uint64_t count);

struct traffic traffic_draw(struct source *source, enum order order, size_t count);
void traffic_free(struct traffic traffic);
