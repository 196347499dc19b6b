/* The state of the syncer, for the commands' messages. */
#pragma once

#include <ratemap.h>

/* Returns all zeros if the region cannot be read. */
ratemap_sync_stats get_sync_stats(ratemap *map);

/* Explains the reason `unreachable`: either there is no syncer, or it cannot reach Redis. */
const char *unreachable_cause(ratemap *map);
