/* One screen of `top`, as lines of text with no control character in them. */
#pragma once

#include <stdio.h>

#include "monitor/rate_history.h"

struct canvas {
    int columns; /* both 0 where there is no terminal: all policies are shown, with no sparklines */
    int rows;
    bool has_unicode;
};

void frame_write(FILE *file, const struct history *history, struct canvas canvas);
