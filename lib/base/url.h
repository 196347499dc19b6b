/* Splits and decodes a request target. Percent-encoding is decoded once; an invalid escape is kept
 * as it is. */
#pragma once

#include <ratemap.h>

#include "base/span.h"

struct target {
    struct span path;
    struct span query;
};

/* Drops the scheme and host of the absolute form, and any fragment. */
struct target target_split(struct span target);

/* Removes and returns one decoded byte. `text` must not be empty. */
char url_take(struct span *text, bool plus_is_space);

/* A decoded path with no dot segments and no doubled or trailing slash, so the root is empty. A
 * path that is too long for a key is truncated. */
struct path {
    size_t length;
    char text[RATEMAP_KEY_MAX + 1];
};

void path_normalize(struct span raw, struct path *path);
