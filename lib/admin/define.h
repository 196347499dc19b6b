/* Adds dynamic policies to a live region. */
#pragma once

#include "control/lock.h"

/* ratemap_define for text of any bytes. `error` is not NULL. */
ratemap_policy *define_policy(ratemap *map, struct span definition, ratemap_error *error);

/* Adds the dynamic policies of another region, such as a snapshot, with empty tables. */
bool define_all_of(struct locked_map *locked, const struct catalog *other, ratemap_error *error);
