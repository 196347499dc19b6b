/* Reads the whole denial log. */
#pragma once

#include "counters/denial_log.h"

/* Returns the entries in order of their last time, or NULL if memory runs out. The caller frees
 * them. */
struct logged_denial *denials_in_order(struct denial_log log, size_t *count);
