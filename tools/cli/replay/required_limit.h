/* The smallest limit under which a client would have been denied nothing. */
#pragma once

#include "replay/traffic.h"

/* Fills in each client's `needs`, and each policy's `needs` and `sparing`, from sorted traffic. */
void demand_measure(struct traffic *traffic);

/* "burst" or "queue"; NULL for a window. */
const char *demand_room_name(const struct tried_policy *policy);

/* Whether that is taken to change with N, as it does when the file leaves it out. */
bool demand_room_follows(const struct tried_policy *policy);
