/* Sleeping until another process changes a shared word. Only its low half is compared. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/atomic.h"
#include "base/clock.h"

/* May end early, and does so at once if the word is no longer as `seen`. */
static inline void futex_wait(const shared_word *word, uint64_t seen, uint64_t most_ns)
{
    struct timespec most = timespec_of(most_ns);
    syscall(SYS_futex, word, FUTEX_WAIT, (uint32_t)seen, &most, NULL, 0);
}

static inline void futex_wake(const shared_word *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
