/* Finds what each recommended setting would deny, by simulating it. */
#pragma once

#include "replay/traffic.h"

/* The simulation must have run, and the required limits must be known. Prints an error on failure.
 */
bool impacts_compute(struct traffic *traffic);
