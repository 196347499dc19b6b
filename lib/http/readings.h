/* The readings of a request target: the paths that servers and frameworks may take it for.
 *
 * They disagree about dot segments, doubled slashes, %2F and much else, and a request may pass
 * through several of them. A limiter that picked one reading could be bypassed through another.
 */
#pragma once

#include "base/compiler.h"
#include "base/url.h"

#define READINGS_MAX 64

struct readings {
    size_t count;
    struct span paths[READINGS_MAX]; /* decoded, and without trailing slashes */
    size_t first_alias; /* from here on, other names: PHP may serve /index.php/a as /a */
    size_t bytes_used;
};

/* Finds the readings of any target, and stores their text in `space`. Returns false if there are
 * more than READINGS_MAX, or if they do not fit. `is_loose` is the setting `loose_paths`. */
bool readings_find(struct span target, bool is_loose, char *space, size_t space_bytes,
                   struct readings *readings);

struct queries {
    size_t count;
    struct span list[2];
};

/* Some servers end the query at "#", and others take that for an ordinary character. */
struct queries queries_of(struct span target);

/* The normal form of a reading, so that most readings share one key `by path`. */
struct span reading_for_key(struct span path, char out[RATEMAP_KEY_MAX]);

/* The control characters, space, and the marks that a step acts on, except for the dot. */
extern const bool is_special_in_path[256];

static inline bool ends_with_script(struct span path)
{
    return path.length >= 4 && memcmp(path.start + path.length - 4, ".php", 4) == 0;
}

/* The fast path. Returns true if the target has one reading, which needs no decoding. */
static ALWAYS_INLINE bool target_is_plain(struct span target, struct span *path, struct span *query)
{
    const char *text = target.start;
    size_t end = 0;

    if (unlikely(target.length == 0 || text[0] != '/'))
        return false;
    do {
        size_t start = ++end;

        while (end < target.length && !is_special_in_path[(unsigned char)text[end]])
            end++;
        if (unlikely(end > start && text[start] == '.'))
            return false;
        if (end == target.length || text[end] != '/')
            break;
        if (unlikely(end == start || ends_with_script(span_head(target, end))))
            return false;
    } while (true);

    *path = span_head(target, end - (text[end - 1] == '/'));
    *query = span_tail(target, end + (end < target.length));
    return end == target.length || (text[end] == '?' && span_find(*query, '#') == query->length);
}

/* The same with `loose_paths`, for a plain path. Returns false if it needs more than shortening. */
static inline bool path_stays_plain(struct span *path)
{
    bool changes = false;

    for (size_t i = 0; i < path->length; i++)
        changes |= path->start[i] == ';' || byte_to_lower(path->start[i]) != path->start[i];
    *path = path_without_format(*path);
    return !changes;
}
