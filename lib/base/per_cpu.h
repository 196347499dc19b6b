/* The CPU's number, and counters that have a shard for each CPU.
 *
 * An atomic add costs a fifth of a check. On x86-64, the first CPUs avoid it with a restartable
 * sequence (rseq), which the kernel aborts if it preempts or migrates the thread.
 *
 *   (A) Each of the first OWNED_SHARDS shards is written by one CPU only, in one instruction. So
 *       it needs no lock prefix, and a process that dies or stops leaves nothing half done.
 *   (B) All other shards are written by atomic adds. They serve the remaining CPUs, a thread that
 *       has no rseq area, and an aborted sequence.
 *
 * The kernel orders a thread's stores before it runs on another CPU, so (A) needs no fence.
 */
#pragma once

#include <sched.h>

#include "base/atomic.h"
#include "base/compiler.h"

#if __has_include(<sys/rseq.h>) && !defined(RATEMAP_SCHEDULED)
#include <sys/rseq.h>
#define CPU_HAS_RSEQ
#endif

#define COUNTER_SHARDS 64
#define SHARD_BITS     6 /* a shard is one cache line */

/* This does not depend on the C library, because all processes of a host must agree on it. */
#ifdef __x86_64__
#define OWNED_SHARDS 32
#else
#define OWNED_SHARDS 0
#endif

/* Returns a number above INT32_MAX if glibc has registered no rseq area for the thread. */
static inline uint32_t rseq_cpu(void)
{
#ifdef CPU_HAS_RSEQ
    const volatile struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    return area->cpu_id;
#else
    return UINT32_MAX;
#endif
}

/* A CPU that this thread has recently run on. The scheduler runs all its callers in one thread. */
#ifdef RATEMAP_SCHEDULED
#define recent_cpu() ((unsigned)sched_getcpu())
#else
unsigned recent_cpu(void);
#endif

static inline unsigned cpu_number(void)
{
    uint32_t number = rseq_cpu();
    return likely(number <= INT32_MAX) ? number : recent_cpu();
}

static inline size_t unowned_shard(void)
{
    return OWNED_SHARDS + cpu_number() % (COUNTER_SHARDS - OWNED_SHARDS);
}

/* The shard that per_cpu_increment most likely uses next. */
static inline size_t current_shard(void)
{
    int64_t cpu = rseq_cpu();
    return likely(cpu < OWNED_SHARDS) ? (size_t)cpu : unowned_shard();
}

/* Adds 1 to a counter, given its word in the first shard. */
static ALWAYS_INLINE void per_cpu_increment(shared_word *first)
{
#if defined(CPU_HAS_RSEQ) && defined(__x86_64__)
    /* Label 1 is the kernel's struct rseq_cs. The sequence runs from 2 to 3, and aborts to 4. */
    __asm__ goto(
        ".pushsection .data.rel.ro, \"aw\"\n"
        ".balign 32\n"
        "1: .quad 0, 2f, 3f - 2f, 4f\n"
        ".popsection\n"
        "lea 1b(%%rip), %%rax\n"
        "mov %%rax, %%fs:%c[sequence](%[area])\n"
        "2: mov %%fs:%c[cpu](%[area]), %%eax\n"
        "cmp %[owned], %%eax\n"
        "jae %l[unowned]\n"
        "shl %[bits], %%eax\n"
        "addq $1, (%[first], %%rax)\n" /* (A) */
        "3: .pushsection .text.rseq_abort, \"ax\"\n"
        ".long %c[signature]\n"
        "4: jmp %l[unowned]\n"
        ".popsection"
        :
        : [first] "r"(first), [area] "r"(__rseq_offset), [signature] "i"(RSEQ_SIG),
          [sequence] "i"(offsetof(struct rseq, rseq_cs)), [cpu] "i"(offsetof(struct rseq, cpu_id)),
          [owned] "i"(OWNED_SHARDS), [bits] "i"(SHARD_BITS)
        : "rax", "cc", "memory"
        : unowned);
    return;
unowned:
#endif
    shared_increment(first + (unowned_shard() << SHARD_BITS) / sizeof *first); /* (B) */
}
