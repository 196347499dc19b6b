/* Returns leases to Redis before a reconfiguration drops their tables. */
#pragma once

#include "handle/map.h"

/* Tells the syncer to return the leases and take no more, and waits briefly. Tokens that have not
 * been returned by then are lost. */
void drain_leases_begin(ratemap *map, const struct catalog *next);

/* Resumes leasing. If the caller dies first, leasing resumes by itself after a few seconds. */
void drain_leases_end(ratemap *map);
