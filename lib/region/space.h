/* The memory, or disk, behind a region's file. */
#pragma once

#include <ratemap.h>

#include "region/extent.h"

/* Whether space_reserve would find the room. */
bool space_check(int fd, struct extent extent, const char *path, ratemap_error *error);

/* Backs an extent, so that a shortage is an error now and not a SIGBUS in some later check. */
bool space_reserve(int fd, struct extent extent, const char *path, ratemap_error *error);

/* The extent then reads as zeros. A file system that cannot make holes leaves it as it is. */
void space_punch_hole(int fd, struct extent extent);
