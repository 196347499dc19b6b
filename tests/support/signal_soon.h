/* Lets a process signal itself by a timer, so that the signal comes at an arbitrary instruction. */
#pragma once

#include <signal.h>
#include <time.h>

#include "support/random.h"
#include "support/require.h"

static inline void signal_within(int number, uint64_t ns, uint64_t *seed)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec delay = {.it_value.tv_nsec = 5000 + (long)random_below(seed, ns)};
    timer_t timer;

    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
            timer_settime(timer, 0, &delay, NULL) == 0);
}
