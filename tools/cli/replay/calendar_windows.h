/* The calendar windows that a log's requests fall in, as the library computes them. */
#pragma once

#include "replay/traffic.h"

/* Returns the end of each window that has a request, in order, for the caller to free. `traffic`
 * must be sorted. Prints an error and returns NULL on failure. */
uint64_t *calendar_window_ends(const struct traffic *traffic, const ratemap_policy_info *info,
                               size_t *count);
