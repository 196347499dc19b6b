/* The short way through a check by the clock, for a known key in a current view. */
#pragma once

#include <ratemap.h>

#include "algorithm/registry.h"

/* A row is an algorithm's; or that plus FAST_PATH_LEASED; or FAST_PATH_NONE. */
enum { FAST_PATH_LEASED = ALGORITHM_COUNT, FAST_PATH_NONE = 2 * ALGORITHM_COUNT };

/* Added to `key_len`, which only the long way reads: return RATEMAP_PENDING, with nothing charged
 * and no ticket, where the check would wait for Redis. */
#define FAST_PATH_NOWAIT ((size_t)2 * RATEMAP_KEY_MAX)

/* The arguments are valid, and few enough to travel in registers. */
typedef int fast_path_check(ratemap_policy *policy, const void *key, size_t key_len,
                            ratemap_decision *out, uint64_t fingerprint, uint64_t cost_milli);

/* The one that was compiled for a row, and for an `out` that is NULL or not. */
fast_path_check *fast_path_for(uint32_t row, bool has_out);
