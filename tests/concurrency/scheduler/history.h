/* The calls of one run and their results, in the order in which they began. */
#pragma once

#include <limits.h>
#include <ratemap.h>

#include "concurrency/scheduler/scenario.h"

#define CALLS_MAX    128
#define INSTANTS_MAX (SCRIPT_LENGTH * (CALLERS_MAX + 1) + 1)
#define NO_PERMIT    (-1)
#define NEVER_ENDS   INT_MAX

struct call_record {
    struct command command;
    int caller;      /* NOBODY before and after the schedule */
    int permit_from; /* the call that issued the permit that this call uses */

    /* The starts and ends of all calls are numbered in one sequence. A killed call ends at
     * NEVER_ENDS. */
    int began;
    int ended;
    int first_instant;
    int last_instant;

    int status;
    ratemap_decision decisions[2]; /* the second for BOTH */
};

struct history {
    int count;
    int ends;
    struct call_record calls[CALLS_MAX];

    /* Each value that the clock has had. */
    int instant_count;
    int64_t instants[INSTANTS_MAX];

    uint64_t allowed; /* counted during the schedule */
    uint64_t evicted; /* counted during the setup too */
};

static inline bool was_killed(const struct call_record *call)
{
    return call->ended == NEVER_ENDS;
}
