/* Deterministic replacements for system calls. Each caller is a single-threaded process. */
#pragma once

#include "concurrency/scheduler/scheduler.h"

struct host {
    int64_t now_ns;         /* the time of every clock; only the test advances it */
    bool reads_clock_early; /* unfenced reads return the call's start time, if that is recent */
    int64_t call_began_ns[CALLERS_MAX];
    bool got_early_time[CALLERS_MAX]; /* in this call, and it differed from the true time */
    uint64_t entropy;
    bool kills_publisher; /* kill a caller as soon as it has published a catalog */
    bool has_one_cpu;     /* otherwise each caller has its own CPU */
    int cpu;              /* the CPU outside a schedule */
};

extern struct host host;

/* Releases the region's lock, as the kernel would if its holder were killed. */
void host_drop_lock(void);

/* Call it once every map is closed. */
void host_unmap(void);
