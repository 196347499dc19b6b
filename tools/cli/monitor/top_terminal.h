#pragma once

#include <ratemap.h>

enum { SCREEN_UNAVAILABLE = RATEMAP_DENIED };

/* Shows frames until the user quits, and restores the terminal. Returns RATEMAP_OK, an error, or
 * SCREEN_UNAVAILABLE if there is no terminal that can be drawn on. */
int screen_run(ratemap *map, int64_t interval_ns);
