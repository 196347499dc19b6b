/* Merges a record from Redis with this host's own. The caller holds the region's lock. */
#pragma once

#include "control/lock.h"
#include "control/record_writer.h"

/* `is_own` is set if this region wrote the record. Returns false if it could not be stored. */
bool record_merge(struct locked_map *locked, struct draft remote, bool is_own,
                  ratemap_error *error);
