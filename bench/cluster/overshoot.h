/* Computes the most by which a key's admissions, over all hosts, exceeded its limit. It uses only
 * what the callers saw and the algorithm's definition, and not the library.
 *
 * A check took effect at some moment between its start and its end. The moment most favourable to
 * the library is assumed, so a positive result proves an overshoot.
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

/* Returns tokens, negative if no key reached its limit. Exits for an unsupported algorithm. */
int64_t overshoot_of(const struct schedule *schedule, uint64_t keys, struct limit limit);
