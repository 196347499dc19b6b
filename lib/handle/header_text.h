/* The parts of the response headers that depend on the policy alone. A view formats them once.
 * http/headers.c adds the rest. */
#pragma once

#include "engine/view.h"

/* `source` is the view that `limit` and `window_ns` come from, or NULL if it no longer exists. */
void header_text_format(struct header_text *text, const char *name, double limit,
                        uint64_t window_ns, const struct view *source);

static inline uint64_t seconds_at_least_one(uint64_t ns)
{
    return max_u64(divide_up(ns, NS_PER_SECOND), 1);
}
