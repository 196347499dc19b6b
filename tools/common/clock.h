/* Units of time, and waiting. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MS     INT64_C(1000000)

/* Rounded up. */
static inline int64_t ns_to_units(int64_t ns, int64_t unit_ns)
{
    return ns > 0 ? (ns - 1) / unit_ns + 1 : 0;
}

static inline int64_t steady_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Sleeps for all of it, through any signal. */
static inline void pause_for(int64_t ns)
{
    struct timespec left = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};

    while (ns > 0 && nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
