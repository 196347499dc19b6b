/* A fair share of the permits in flight. */
#pragma once

#include "engine/view.h"

/* Decides any call. `out` may be NULL. */
struct check_result in_flight_decide(const struct view *view, struct call *call, uint64_t weight,
                                     ratemap_decision *out);
