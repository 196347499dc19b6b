/* Futex waits on a shared word, across processes. The kernel compares only the low 32 bits. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/atomic.h"
#include "base/clock.h"

/* May wake early, and returns at once if the word differs from `seen`. */
static inline void futex_wait(const shared_word *word, uint64_t seen, uint64_t most_ns)
{
    struct timespec most = timespec_of(most_ns);
    syscall(SYS_futex, word, FUTEX_WAIT, (uint32_t)seen, &most, NULL, 0);
}

static inline void futex_wake(const shared_word *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
