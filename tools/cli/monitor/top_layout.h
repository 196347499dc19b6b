/* Lays out one screen of `top` as plain lines of text, without control characters. */
#pragma once

#include <stdio.h>

#include "monitor/rate_history.h"

struct terminal {
    int columns; /* 0 without a terminal, which shows all policies and no sparklines */
    int rows;
    bool has_unicode;
};

void top_write_screen(FILE *file, const struct rate_history *history, struct terminal terminal);
