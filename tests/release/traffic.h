/* The traffic that the stored regions have seen, on a clock that only the test moves. Stored
 * regions are compared with a replay of it, so it never changes.
 */
#pragma once

#include <ratemap.h>

#define HISTORY_CROWD 40

/* One of the crowd. Their lengths take every path through the hash. */
ratemap_text history_key(size_t index);

/* Sets the clock to so many minutes after 2030-01-01 00:00 UTC. */
void history_set_minute(int minute);

/* From minute 50 to minute 70, so across the end of an hour. Returns the permit that "holder" has
 * of the policy "permits", if there is one. */
ratemap_permit history_play(ratemap *map);

/* Checks a request that the route "tier" matches. */
int history_visit(ratemap *map, ratemap_decision *decision);
