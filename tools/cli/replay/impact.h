/* Finds what each recommended setting would deny, by simulating it. */
#pragma once

#include "replay/traffic.h"

/* Needs the simulation's results and the required limits. Prints an error on failure. */
bool impacts_compute(struct traffic *traffic);
