/* Reports the results of a cluster run. */
#pragma once

#include "cluster/hosts.h"

/* Prints one JSON object. Exits if the hosts' counters contradict what their callers saw.
 *
 * Its `quota` is what one exact limiter would admit of the same requests at their due times. To
 * find it, they are replayed through a private region with `scope = host`.
 */
void report(const struct host *hosts, const struct load *load, const struct schedule *schedule);
