/* CPU-specific operations: the time stamp counter (TSC) and the pause hint. */
#pragma once

#include <stdint.h>

#include "base/compiler.h"

#if defined(RATEMAP_SCHEDULED)
#define CPU_COUNTS_CYCLES 1

uint64_t cpu_cycles(void);
#elif defined(__x86_64__)
#define CPU_COUNTS_CYCLES 1

/* The CPU may read the TSC before earlier loads have completed. An interrupt discards such a
 * speculative read, so stopping the process cannot make it any earlier. */
static inline uint64_t cpu_cycles_unfenced(void)
{
    uint64_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
    return high << 32 | low;
}

/* Reads the TSC after all earlier loads, at twice the cost. */
static inline uint64_t cpu_cycles(void)
{
    __asm__ volatile("lfence" ::: "memory");
    return cpu_cycles_unfenced();
}
#else
#define CPU_COUNTS_CYCLES 0

static inline uint64_t cpu_cycles_unfenced(void)
{
    return 0;
}

static inline uint64_t cpu_cycles(void)
{
    return 0;
}
#endif

/* Pauses for some tens of nanoseconds. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
