/* The processes of a job, each pinned to its own CPU. If one dies, all do. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runner/subject.h"

/* What the processes did together in one stretch. */
struct lap {
    int64_t start_ns;
    int64_t end_ns;
    struct tally tally;
};

/* Forks, and returns each process's number. The caller is 0, the leader. */
uint64_t crew_start(uint64_t processes);

/* Everybody calls each of the rest. */

/* Copies the leader's message to the others, who sleep until it comes. */
void crew_broadcast(void *message, size_t size);

/* Spins until all have arrived, so that all leave within a cache miss of each other. */
void crew_line_up(void);

/* From the first start to the last end, with the tallies summed. Line up before the next call. */
struct lap crew_join_laps(struct lap own);

/* Returns only in the leader. */
void crew_finish(void);
