/* Tying a region's time to the wall clock, once for each boot. */
#pragma once

#include "region/format.h"

/* For a header that nobody else uses yet. Its time becomes the wall clock's, or `earliest_ns` if
 * that is later. */
void reboot_init_clock(struct region_header *header, uint64_t earliest_ns);

/* For a region that may have been left on disk by an earlier boot. */
bool reboot_recover_clock(struct region_header *header, int fd, const char *path,
                          ratemap_error *error);
