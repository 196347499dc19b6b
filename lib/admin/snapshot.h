/* Starting a new region from its snapshot. */
#pragma once

#include "handle/map.h"

/* It loads the file that the map's config names, and adds what it did to the map's `changes`. */
struct region_filler snapshot_filler(ratemap *map);
