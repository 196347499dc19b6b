/* Whether one thread could have got a key's answers from the reference model.
 *
 * It looks for an order of the calls in which none comes before one that ended before it began.
 * Each is judged at a time that the clock showed during the call, and never at one earlier than a
 * change that precedes it. A log's entry or a permit may count from any later time in its call.
 *
 * A refund can bring back the very state that a parked caller has read. Its change must be right
 * when it takes effect, but its answer may then be the one from before.
 */
#pragma once

#include "concurrency/scheduler/history.h"

#define NO_ORDER (-1)

/* The fewest times that the key must have been evicted, up to `evictions_max`; or NO_ORDER. */
int linearize_key(const struct scenario *scenario, const struct history *history, int key,
                  int evictions_max);
