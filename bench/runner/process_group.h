/* The processes of a job, each pinned to a CPU. If one dies, all exit. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runner/subject.h"

/* The processes' combined result for one timed interval. */
struct timing {
    int64_t start_ns;
    int64_t end_ns;
    struct tally tally;
};

/* Forks, and returns each process's number. The caller is 0, the leader. Crowded processes share
 * two CPUs, and others have one each. */
uint64_t group_start(uint64_t processes, bool is_crowded);

/* Every process must call each of the following. */

/* Copies the leader's message to the others, which sleep until it arrives. */
void group_broadcast(void *message, size_t size);

/* It spins unless the processes are crowded, so that all leave within a cache miss of each other.
 */
void group_barrier(void);

/* Combines the intervals, from the first start to the last end. Pass the barrier before the next
 * call. */
struct timing group_merge_timings(struct timing own);

int64_t group_max(int64_t own);

/* Returns only in the leader. */
void group_finish(void);
