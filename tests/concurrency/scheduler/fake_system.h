/* What the library asks of the system, made repeatable. Each caller is a process of one thread. */
#pragma once

#include "concurrency/scheduler/scheduler.h"

struct host {
    int64_t now_ns;     /* every clock's time, which only the test moves */
    bool glances_early; /* as of the start of the call, if that is recent enough */
    int64_t call_began_ns[CALLERS_MAX];
    uint64_t entropy;
    bool kills_publisher; /* as soon as its change is live */
    bool has_one_cpu;     /* or else one for each caller */
    int cpu;              /* outside a schedule */
};

extern struct host host;

/* Does what the kernel would for a killed holder of the region's lock. */
void host_drop_lock(void);

/* Call it once every map is closed. */
void host_unmap(void);
