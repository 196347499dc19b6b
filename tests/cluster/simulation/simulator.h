/* Simulates a cluster in one process. Each host runs the library's real lease code for one key. The
 * clock, the network and Redis are simulated. */
#pragma once

#include "cluster/lease/lease_entry.h"

#define ONE_WAY_NS (250 * NS_PER_US)

enum shape { EVEN, SKEWED, MOVING };

struct scenario {
    uint32_t algorithm;
    uint64_t hosts;
    uint64_t limit; /* per second */
    uint64_t overdraft;
    uint64_t lease; /* 0 for auto */
    enum shape shape;
    uint64_t stay_ns; /* how long MOVING traffic stays on one host */
    uint64_t offered; /* requests per second */
    uint64_t seconds;
    uint64_t fault_odds; /* 1 in this many calls, replies and syncers is lost; 0 for none */
    uint64_t seed;
};

struct result {
    uint64_t offered;
    uint64_t admitted;
    uint64_t denied;
    uint64_t quota;     /* what one exact limiter admits of the same requests */
    uint64_t overshoot; /* the largest excess in any window, or over a bucket's whole run */
    uint64_t calls;
    uint64_t waited;
};

struct result simulate(const struct scenario *scenario);
