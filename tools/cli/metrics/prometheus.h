/* Writes a snapshot in the Prometheus text format, version 0.0.4. */
#pragma once

#include <stdio.h>

#include "metrics/snapshot.h"

/* Keys are never exported: they can be personal data, and their number is unbounded. */
void write_prometheus(FILE *file, const struct snapshot *snapshot);
