/* Units of time, and the kernel's clocks. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US     UINT64_C(1000)
#define NS_PER_MS     (1000 * NS_PER_US)
#define NS_PER_SECOND (1000 * NS_PER_MS)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR   (60 * NS_PER_MINUTE)
#define NS_PER_DAY    (24 * NS_PER_HOUR)

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

/* How long a key may be idle before its packed time wraps, if the state has enough bits. */
#define IDLE_HORIZON_NS (NS_PER_DAY * 366 * 20)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* A monotonic clock that agrees across CPUs, includes suspended time, and is read after all earlier
 * loads. An offset is valid until the next boot. */
static inline uint64_t clock_steady(uint64_t offset)
{
    return clock_read(CLOCK_BOOTTIME) + offset;
}
