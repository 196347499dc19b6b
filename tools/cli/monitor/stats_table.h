/* A reading as `stats` prints it for people. */
#pragma once

#include "metrics/snapshot.h"

/* One table of all policies; and if any is a cluster policy, one of those and one of Redis. */
void print_tables(const struct reading *reading);
