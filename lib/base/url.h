/* Percent-decoding, and the steps that normalize a path. An invalid escape is kept as it is. */
#pragma once

#include <ratemap.h>

#include "base/span.h"

/* Removes and returns one decoded byte. `text` must not be empty. */
char url_take(struct span *text, bool plus_is_space);

/* Writes a changed copy of a path to `out`, and returns its length. The path starts with a slash,
 * and so does the copy, which is never longer. `out` may be the path itself. */
typedef size_t path_rewrite(struct span path, char *out);

path_rewrite path_decode;
path_rewrite path_merge_slashes;
path_rewrite path_resolve_dots; /* as in RFC 3986, section 5.2.4 */
path_rewrite path_loosen;       /* to lower case, and without each segment's ";parameters" */

/* Merges slashes, resolves dot segments and drops trailing slashes. `out` may be the path itself.
 */
struct span path_normalize(struct span path, char *out);

/* Decodes only the escapes of the bytes that `wants` accepts. */
size_t path_decode_if(struct span path, char *out, bool wants(char byte));

/* Removes and returns a path's first segment, with the slash before it. `path` is not empty. */
static inline struct span path_take_segment(struct span *path)
{
    struct span segment = span_head(*path, 1 + span_find(span_tail(*path, 1), '/'));

    *path = span_tail(*path, segment.length);
    return segment;
}

/* Routes ignore trailing slashes, so the root is empty. */
static inline struct span path_without_trailing_slashes(struct span path)
{
    while (path.length > 0 && path.start[path.length - 1] == '/')
        path.length--;
    return path;
}

/* Drops a final ".json" or ".xml". The path is in lower case. */
static inline struct span path_without_format(struct span path)
{
    if (path.length > 5 && memcmp(path.start + path.length - 5, ".json", 5) == 0)
        return path_without_trailing_slashes(span_head(path, path.length - 5));
    if (path.length > 4 && memcmp(path.start + path.length - 4, ".xml", 4) == 0)
        return path_without_trailing_slashes(span_head(path, path.length - 4));
    return path;
}
