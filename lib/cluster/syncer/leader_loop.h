/* What a syncer does while it is the region's leader. */
#pragma once

#include "cluster/syncer/syncer_context.h"

/* False if there is nothing to sync, or if this process lacks the settings to do it. */
bool leader_loop_can_run(struct syncer_context *syncer);

/* Returns when the leadership is lost or given up. */
void leader_loop_run(struct syncer_context *syncer, struct pair leadership);
