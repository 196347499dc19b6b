/* Settings in plain words. */
#pragma once

#include "base/error.h"
#include "policy/config.h"

/* "10 per 15 minutes, in an exact sliding window" */
struct shown show_limit(const struct policy *policy);
