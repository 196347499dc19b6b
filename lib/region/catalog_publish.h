/* Replacing a live region's catalog. The caller holds the region's lock. */
#pragma once

#include "region/region.h"

/* Reserves the new parts of `next` and makes it live. After a failure nothing has changed. */
bool publish_revision(const struct region *region, struct revision live, struct revision next,
                      ratemap_error *error);

/* Says that every key has moved, and gives back all that `live` no longer needs. */
bool publish_completion(const struct region *region, struct revision live, ratemap_error *error);
