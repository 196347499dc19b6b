/* Huge pages, where the system gives them. They spare each process a page fault for every 4 KiB of
 * a table, and a check its walk through the page tables. Nothing fails without them.
 */
#pragma once

#include "region/extent.h"

/* Maps part of a file so that its huge pages can be used. The offset is a multiple of the system's
 * page size. MAP_FAILED and errno as from mmap. */
void *huge_map(int fd, struct extent extent);

/* Asks that the end of a file in memory be made of them. It must be new, and there must be room. */
void huge_fill(int fd, struct extent extent);
