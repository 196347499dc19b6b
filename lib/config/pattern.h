/* A route's `match`: its methods and its path. */
#pragma once

#include "base/url.h"
#include "config/ini.h"
#include "config/string_builder.h"

#define PATTERN_BYTES_MAX 1024

enum path_match {
    MATCH_EXACT,   /* /api */
    MATCH_SUBTREE, /* a star after a slash: the path and everything below it */
    MATCH_PREFIX,  /* /api* */
};

struct pattern {
    char methods[128]; /* in lower case, each followed by a space */
    bool takes_any_method;
    enum path_match kind;
    size_t length;
    size_t literal_length;        /* of the part before the first placeholder */
    char path[PATTERN_BYTES_MAX]; /* decoded and normalized, without a final star or slash */
};

/* Parses "[METHOD...] PATH", and warns about what it takes literally. `pattern` must be zeroed. */
bool entry_pattern(const struct source *source, const struct entry *entry, struct pattern *pattern);

/* Prints the normal form, which is part of the region format. */
void pattern_print(struct string_builder *out, const struct pattern *pattern);

/* Takes the next segment, with its slash, from the rest of the pattern's path. Returns whether it
 * is a placeholder. */
bool pattern_take_placeholder(const struct pattern *pattern, struct span *rest,
                              struct span *segment);

/* Finds the index of the segment {name} or :name. */
bool pattern_find_placeholder(const struct pattern *pattern, struct span name, uint16_t *segment);

/* Gives the path the spelling that `loose_paths` gives to a request's path. */
void pattern_loosen(struct pattern *pattern);

/* Returns the number of bytes of `path` that the pattern's path matches, or SIZE_MAX. The two must
 * be equal up to the first placeholder. */
size_t pattern_match_placeholders(const struct pattern *pattern, struct span path);

/* `path` is decoded, and has no trailing slash. */
static inline bool pattern_matches_path(const struct pattern *pattern, struct span path)
{
    size_t end = pattern->literal_length;

    if (path.length < end || memcmp(path.start, pattern->path, end) != 0)
        return false;
    if (unlikely(end < pattern->length) &&
        (end = pattern_match_placeholders(pattern, path)) == SIZE_MAX)
        return false;
    return path.length == end || pattern->kind == MATCH_PREFIX ||
           (pattern->kind == MATCH_SUBTREE && path.start[end] == '/');
}

/* Letter case is ignored, because some applications ignore it. */
static inline bool pattern_matches_method(const struct pattern *pattern, struct span method)
{
    if (pattern->takes_any_method)
        return true;
    for (struct span rest = span_of(pattern->methods); rest.length > 0;) {
        struct span listed = span_cut(&rest, ' ');
        if (span_is_like(method, listed) || (span_is(listed, "get") && span_is(method, "head")))
            return true;
    }
    return false;
}

/* Whether `pattern` matches every path that `other` matches. */
bool pattern_covers_path(const struct pattern *pattern, const struct pattern *other);
