/* The keys that a fair share in flight has denied lately, and how many permits they want. */
#pragma once

#include "base/sized_struct.h"
#include "fair_share/shares.h"

/* A rival's fingerprint lacks the bits that hold its weight. */
static inline uint64_t backlog_key(uint64_t fingerprint)
{
    return fingerprint >> WEIGHT_BITS << WEIGHT_BITS;
}

/* Sets the rivals, except for what they hold, and the key's own `wanted` and `average`. */
void backlog_read(const struct fair_share_area *area, uint64_t now, struct shares *shares);

/* Notes that `own` was denied `cost`. Repeated attempts add demand at most once in a tick. */
void backlog_add(struct fair_share_area *area, uint64_t now, const struct shares *shares,
                 uint64_t cost, bool is_repeated);

void backlog_remove(struct fair_share_area *area, uint64_t fingerprint);
