/* A worker's syncer, with its reports in the error log. */
#pragma once

#include "module.h"

/* Does not wait for Redis. */
INTERNAL bool syncer_start(ratemap *map, ratemap_error *error);

INTERNAL void syncer_stop(ratemap *map);
