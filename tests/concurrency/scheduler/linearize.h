/* Checks that a key's history is linearizable with respect to the reference model.
 *
 * It searches for an order of the calls that respects real time. Each call is evaluated at a time
 * that the clock had during the call, and never earlier than a preceding write. A log entry or a
 * permit may start at any later time within its call.
 *
 * A refund can restore the exact state that a stalled caller has read (ABA). That caller's write
 * must be correct when it takes effect, but its answer may be the earlier one.
 */
#pragma once

#include "concurrency/scheduler/history.h"

#define NO_ORDER (-1)

/* Returns the fewest evictions of the key that explain the history, up to `evictions_max`, or
 * NO_ORDER. */
int linearize_key(const struct scenario *scenario, const struct history *history, int key,
                  int evictions_max);
