/* What the stored regions of release 1.1 got after traffic_replay. It must never change either. */
#pragma once

#include <ratemap.h>

/* Makes each kind of record and of dynamic policy at minute 70. */
void traffic_1_1_replay(ratemap *map);

/* Requires the state that this traffic leaves, with values that were worked out from it. */
void traffic_1_1_require_known_state(ratemap *map);
