/* Frees the records that are no longer needed, and completes what an interrupted writer has left.
 * The caller holds the region's lock. */
#pragma once

#include "handle/region_view.h"

bool records_sweep(const struct region_view *region_view, ratemap_error *error);
