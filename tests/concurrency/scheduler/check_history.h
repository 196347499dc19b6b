#pragma once

#include "concurrency/scheduler/fixture.h"

/* What is wrong with a performance, or NULL. The text lasts until the next call. */
const char *find_fault(const struct scenario *scenario, const struct performance *performance);
