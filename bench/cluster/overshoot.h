/* How far a key's admissions, over all hosts, ever stood above its limit. It is worked out from
 * what the callers saw and the algorithm's definition, with no help from the library.
 *
 * A check took effect at some moment between its beginning and its end, and the moment that is
 * kindest to the library is assumed, so that a positive figure is proof.
 *
 *   token-bucket      all admitted so far, less the burst and the refill since the first check
 *                     began. Nothing was leased before that, so leases add nothing to the bound
 *   fixed-window      those admitted in a window, less N
 *   sliding-counter   the same, plus the share of the window before that still counts
 *
 * A check that spans the end of a window may belong to either, and is counted in neither.
 */
#pragma once

#include "cluster/load.h"

struct limit {
    const char *algorithm;
    double most;       /* N, or a bucket's burst */
    int64_t window_ns; /* or a bucket's time to fill */
};

/* In tokens; below 0 if no key came up to its limit. Exits for another algorithm. */
int64_t overshoot_of(const struct schedule *schedule, uint64_t keys, struct limit limit);
