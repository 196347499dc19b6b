/* liburcu's "bulletproof" flavour, which needs no thread registered, with its read side inlined. */
#pragma once

/* The inlined code trips UBSan, as liburcu misaligns its own reader records, and clang's analyser,
 * which cannot see a thread being registered. Those two get the called version, and so does the
 * tests' scheduler, which replaces it. */
#if !defined(RATEMAP_SANITIZED) && !defined(RATEMAP_SCHEDULED) && !defined(__clang_analyzer__)
#define _LGPL_SOURCE
#endif

#include <stdbool.h>
#include <stdint.h>
#include <urcu/urcu-bp.h>

#include "base/compiler.h"

/* A read-side section that finds the thread's record once, where liburcu's own looks it up four
 * times, each by a call. The steps are those that its header puts in every program, so they cannot
 * change while its soname stands. */
struct rcu_section {
    unsigned long *counter;
};

/* Where `membarrier` is forbidden, readers need fences that these sections do not have. */
static inline bool rcu_needs_fences(void)
{
#ifdef _LGPL_SOURCE
    return !urcu_bp_has_sys_membarrier;
#else
    return false;
#endif
}

/* False if the section must be begun by urcu_bp_read_lock. urcu_bp_read_unlock can end either. */
static ALWAYS_INLINE bool rcu_enter(struct rcu_section *section)
{
#ifdef _LGPL_SOURCE
    struct urcu_bp_reader *reader = URCU_TLS(urcu_bp_reader);
    if (unlikely(!reader || (reader->ctr & URCU_BP_GP_CTR_NEST_MASK)))
        return false;

    section->counter = &reader->ctr;
    _CMM_STORE_SHARED(reader->ctr, _CMM_LOAD_SHARED(urcu_bp_gp.ctr));
    cmm_barrier();
#else
    section->counter = NULL;
    urcu_bp_read_lock();
#endif
    return true;
}

/* A releasing store keeps the section's accesses before it. */
static ALWAYS_INLINE void rcu_leave(struct rcu_section section)
{
#ifdef _LGPL_SOURCE
    __atomic_store_n(section.counter, 0, __ATOMIC_RELEASE);
#else
    (void)section;
    urcu_bp_read_unlock();
#endif
}

/* Makes fork safe for readers. Call it before the first read; repeating it is harmless. */
bool rcu_prepare(void);

/* Never 0, and differs from that of every process that this one was forked from. Unlike getpid it
 * takes no system call. */
uint64_t process_serial(void);

/* Keeps apart the threads that change what readers see, and keeps a fork from copying half a
 * change. Its holder must not call liburcu, whose locks a forking thread may have. */
void rcu_writer_lock(void);
void rcu_writer_unlock(void);
