/* Frees the permits of owners that have ended. */
#pragma once

#include "engine/view.h"

/* Runs a call that releases a permit. */
typedef struct check_result call_runner(struct call *call, ratemap_decision *out);

/* Does nothing unless a scan is due. Do not call it inside a read-side section. */
void reclaim_permits(ratemap *map, call_runner *run);
