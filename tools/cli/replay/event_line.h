/* Parses an event line: SECONDS POLICY KEY [COST]. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "replay/line_reader.h"

/* The strings point into the line. `policy` is NULL for a blank line or a comment. */
struct event {
    int64_t time_ns;
    const char *policy;
    const char *key;
    double cost;
};

/* Returns NULL on success, or an error message. */
const char *event_parse(struct line_reader *line, struct event *event);
