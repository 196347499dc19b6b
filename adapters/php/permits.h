/* The permits that the current request holds. They belong to it and not to a Decision, which a
 * script may drop as soon as it has read `allowed`. */
#pragma once

#include "maps.h"

/* Keeps the permits in `each`, and returns a number that stands for them: 0 if there are none. */
uint64_t permits_hold(struct shared_map *shared, const ratemap_decision *each, size_t count);

/* Both tell whether there were any, and all were still held. */
bool permits_release(uint64_t holder);
bool permits_renew(uint64_t holder);

void permits_end_request(void);
