#pragma once

#include <errno.h>
#include <time.h>

#include "number.h"

/* Sleeps for all of it, through any signal. */
static inline void pause_for(int64_t ns)
{
    struct timespec left = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};

    while (ns > 0 && nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
