/* Stores what a request's response means for its checks, and counts what the log lacks for that. */
#pragma once

#include "replay/traffic.h"

/* The charges of the request's limits must be the traffic's last ones. */
void traffic_add_outcomes(struct traffic *traffic, const struct check_set *set,
                          const struct logged_response *response);
