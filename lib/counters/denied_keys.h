/* The list of the keys that a policy denies most, in fixed space. */
#pragma once

#include "counters/denial_budget.h"

void denied_keys_add(struct policy_block *block, struct denial denial, bool is_sample);

/* Returns the number of keys, with the most denied first. */
size_t denied_keys_read(const struct denied_keys *list,
                        ratemap_denied_key keys[RATEMAP_DENIED_KEYS_MAX]);

void denied_keys_erase(struct denied_keys *list);
