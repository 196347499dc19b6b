/* An event line: SECONDS POLICY KEY [COST]. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "replay/line_reader.h"

/* The texts point into the line. `policy` is NULL for a blank line or a comment. */
struct event {
    int64_t time_ns;
    const char *policy;
    const char *key;
    double cost;
};

/* Returns NULL, or what is wrong with the line. */
const char *event_parse(struct lines *line, struct event *event);
