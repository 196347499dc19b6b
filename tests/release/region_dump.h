/* A text dump of a region, for comparing two regions. */
#pragma once

#include <ratemap.h>

/* Returns all that the public API reports about a region after traffic_replay, followed by its
 * decisions over the next hours. `has_records` adds what a region of release 1.0 lacks. The caller
 * frees the text. */
char *region_dump(ratemap *map, bool has_records);
