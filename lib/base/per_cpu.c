#include "base/per_cpu.h"

#ifndef RATEMAP_SCHEDULED
#define USES_PER_READING 64

/* An outdated number only causes contention, and sched_getcpu may be a system call. */
unsigned recent_cpu(void)
{
    static _Thread_local struct {
        unsigned cpu, uses;
    } recent;

    if (unlikely(recent.uses++ % USES_PER_READING == 0))
        recent.cpu = (unsigned)sched_getcpu();
    return recent.cpu;
}
#endif
