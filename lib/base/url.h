/* The parts of a request's target. Percent signs are decoded once; a bad escape stands for itself.
 */
#pragma once

#include <ratemap.h>

#include "base/span.h"

struct target {
    struct span path;
    struct span query;
};

/* Drops the scheme and host of the absolute form, and any fragment. */
struct target target_split(struct span target);

/* Takes one decoded byte from the front of `text`, which is not empty. */
char url_take(struct span *text, bool plus_is_space);

/* Decoded, with no dot segments and no doubled or trailing slash; so the root is empty. Of a path
 * that is too long to be a key, this is the start. */
struct path {
    size_t length;
    char text[RATEMAP_KEY_MAX + 1];
};

void path_normalize(struct span raw, struct path *path);
