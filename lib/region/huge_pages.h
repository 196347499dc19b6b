/* Optional transparent huge pages. They save each process a page fault per 4 KiB of a table, and
 * save checks most TLB misses. Everything works without them. */
#pragma once

#include "region/extent.h"

/* Like mmap, but aligned so that the file's huge pages can be used. The offset must be a multiple
 * of the system's page size. */
void *huge_map(int fd, struct extent extent);

/* Tries to back the new end of a tmpfs file with huge pages. The caller has checked for space. */
void huge_fill(int fd, struct extent extent);
