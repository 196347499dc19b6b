/* What C has no words for. */
#pragma once

#include <sched.h>
#include <stdint.h>

#if __has_include(<sys/rseq.h>) && !defined(RATEMAP_SCHEDULED)
#include <sys/rseq.h>
#define CPU_HAS_RSEQ
#endif

#include "base/compiler.h"

#if defined(RATEMAP_SCHEDULED)
#define CPU_COUNTS_CYCLES 1

uint64_t cpu_cycles(void);
#elif defined(__x86_64__)
#define CPU_COUNTS_CYCLES 1

/* The CPU may read its counter before loads that come earlier and are still waiting for memory. An
 * interrupt discards such a reading, so stopping the process makes it no earlier. */
static inline uint64_t cpu_cycles_unfenced(void)
{
    uint64_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
    return high << 32 | low;
}

/* After the loads that precede it, for twice the price. */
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

/* Idles for some tens of nanoseconds. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* The kernel keeps it in the thread's rseq area, where glibc has registered one. */
static inline unsigned cpu_number(void)
{
#ifdef CPU_HAS_RSEQ
    const volatile struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    uint32_t number = area->cpu_id;
    if (likely(number <= INT32_MAX))
        return number;
#endif
    return (unsigned)sched_getcpu();
}
