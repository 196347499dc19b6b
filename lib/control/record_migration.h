/* Moves the records to a new table, when its size or a policy's limit changes. */
#pragma once

#include "handle/region_view.h"

/* Checks that the records of `region_view` will fit in the table of `next`. */
bool records_check_room(const struct region_view *region_view, const struct catalog *next,
                        ratemap_error *error);

/* Afterwards nobody needs the previous table. Hold the region's lock. */
bool records_migrate(const struct region_view *region_view, ratemap_error *error);
