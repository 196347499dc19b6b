/* liburcu's "bulletproof" flavour, which needs no thread registered, with its read side inlined. */
#pragma once

/* The inlined code trips UBSan, as liburcu misaligns its own reader records, and clang's analyser,
 * which cannot see a thread being registered. Those two get the called version, and so does the
 * tests' scheduler, which replaces it. */
#if !defined(RATEMAP_SANITIZED) && !defined(RATEMAP_SCHEDULED) && !defined(__clang_analyzer__)
#define _LGPL_SOURCE
#endif

#include <stdbool.h>
#include <urcu/urcu-bp.h>

/* Makes fork safe for readers. Call it before the first read; repeating it is harmless. */
bool rcu_prepare(void);

/* Keeps apart the threads that change what readers see, and keeps a fork from copying half a
 * change. Its holder must not call liburcu, whose locks a forking thread may have. */
void rcu_writer_lock(void);
void rcu_writer_unlock(void);
