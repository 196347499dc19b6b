/* Finds the required limits of a policy whose charges depend on responses, by trying limits. */
#pragma once

#include "replay/traffic.h"

/* Sets the required amounts of the policy's clients. Prints an error on failure. */
bool limit_search_run(struct traffic *traffic, uint16_t policy);
