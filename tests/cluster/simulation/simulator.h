/* A cluster in one process, on a made-up clock. Each host has the library's own slot, holding and
 * sizing for one key. The network and Redis are simulated.
 */
#pragma once

#include "cluster/lease/lease_entry.h"

#define ONE_WAY_NS (250 * NS_PER_US)

enum shape { EVEN, SKEWED, MOVING };

struct setting {
    uint32_t algorithm;
    uint64_t hosts;
    uint64_t limit; /* a second */
    uint64_t overdraft;
    uint64_t lease; /* 0 for auto */
    enum shape shape;
    uint64_t stay_ns; /* of moving traffic on one host */
    uint64_t offered; /* a second */
    uint64_t seconds;
    uint64_t fault_odds; /* 1 in this many loses its call, reply or syncer; 0 for none */
    uint64_t seed;
};

struct result {
    uint64_t offered;
    uint64_t admitted;
    uint64_t denied;
    uint64_t quota;     /* what one exact limiter admits of the same requests */
    uint64_t overshoot; /* the most over the limit in a window, or a bucket's whole run */
    uint64_t calls;
    uint64_t waited;
};

struct result simulate(const struct setting *setting);
