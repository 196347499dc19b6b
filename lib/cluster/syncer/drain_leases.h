/* Getting the leases out of tables that a change is about to drop. */
#pragma once

#include "handle/map.h"

/* Has the syncer give them back and take no more, and waits a moment for that. What is still out
 * afterwards is lost. */
void drain_leases_begin(ratemap *map, const struct catalog *next);

/* Lets leasing go on. If the caller dies first, that happens by itself in a few seconds. */
void drain_leases_end(ratemap *map);
