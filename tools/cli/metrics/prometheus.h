#pragma once

#include <stdio.h>

#include "metrics/snapshot.h"

/* The text format, version 0.0.4. It has no keys in it: they are personal, and have no bound. */
void write_prometheus(FILE *file, const struct reading *reading);
