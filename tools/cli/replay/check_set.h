/* Finds or adds the set of checks that a match makes. */
#pragma once

#include "replay/traffic.h"

/* Returns NULL if there are too many sets. */
const struct check_set *check_set_find(struct traffic *traffic, const ratemap_match *match,
                                       bool has_response_time);

/* Adds the two sets of a replay by address. The second is for requests with a response time. */
void check_set_add_fixed(struct traffic *traffic, const struct policy_list *fixed);
