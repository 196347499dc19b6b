/* Reads a logged path as a pattern for `match`. Clients choose their paths, so a segment is used
 * only if none of its bytes has a meaning in a policy file, a pattern or a terminal.
 */
#pragma once

#include <ratemap.h>

#define PATH_SEGMENTS_MAX 6
#define SEGMENT_BYTES_MAX 64
#define PATH_BYTES_MAX    ((size_t)PATH_SEGMENTS_MAX * (1 + SEGMENT_BYTES_MAX))

#define ID_SEGMENT "{id}"

struct path {
    char text[PATH_BYTES_MAX + 1];      /* such as "/users/{id}/login"; or "" for "/" */
    size_t ends[PATH_SEGMENTS_MAX + 1]; /* the length of the text with that many segments */
    size_t segment_count;
    bool is_whole;  /* false if it stops before a segment that is not used */
    bool is_static; /* the last segment names a file such as an image or a script */
};

void path_read(struct path *path, ratemap_text target);

/* Without its slash. `index` starts at 0. */
static inline ratemap_text path_segment(const struct path *path, size_t index)
{
    return (ratemap_text){path->text + path->ends[index] + 1,
                          path->ends[index + 1] - path->ends[index] - 1};
}
