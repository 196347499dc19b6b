/* Iterates over the values in a line of JSON, in place and without allocating.
 *
 * json-c builds a tree, which takes several times as long as the rest of a replay. This scanner
 * accepts everything that json-c accepts and returns the same values. It is less strict only inside
 * strings, numbers and literals. tests/fuzz/json_scan.c checks this.
 */
#pragma once

#include "replay/quoted_string.h"

#define JSON_DEPTH_MAX 32

enum json_step { JSON_VALUE, JSON_END, JSON_BAD };

struct json_scan {
    /* After JSON_VALUE: a scalar, and the path of member names that leads to it. Arrays do not add
     * to the path. */
    ratemap_text value;
    bool is_string;
    size_t name_count;
    ratemap_text names[JSON_DEPTH_MAX];

    char *at;
    size_t depth;
    char closers[JSON_DEPTH_MAX];
};

/* `text` must start with "{" and be followed by LINE_PADDING readable bytes. */
static inline void json_scan_start(struct json_scan *scan, char *text)
{
    scan->at = text;
    scan->depth = scan->name_count = 0;
    scan->names[0] = (ratemap_text){text, 0};
}

static inline char *json_scan_name(struct json_scan *scan, char *at)
{
    at = skip_blanks(at);
    at = *at == '"' ? quoted_read(at + 1, &scan->names[scan->name_count - 1]) : NULL;
    at = at ? skip_blanks(at) : NULL;
    return at && *at == ':' ? at + 1 : NULL;
}

/* Moves from the end of a value to the start of the next. At the end, `depth` becomes 0. */
static inline char *json_scan_advance(struct json_scan *scan, char *at)
{
    for (at = skip_blanks(at); scan->depth > 0; at = skip_blanks(at + 1)) {
        char closer = scan->closers[scan->depth - 1];
        if (*at == ',')
            return closer == '}' ? json_scan_name(scan, at + 1) : at + 1;
        if (*at != closer)
            return NULL;
        scan->depth--;
        scan->name_count -= closer == '}';
    }
    return at;
}

static inline char *json_scan_enter(struct json_scan *scan, char *at)
{
    char closer = *at == '{' ? '}' : ']';

    if (scan->depth == JSON_DEPTH_MAX)
        return NULL;
    scan->closers[scan->depth++] = closer;
    scan->name_count += closer == '}';

    at = skip_blanks(at + 1);
    if (*at == closer)
        return json_scan_advance(scan, at);
    return closer == '}' ? json_scan_name(scan, at) : at;
}

static inline char *json_scan_literal(char *start, ratemap_text *value)
{
    char *at = start;

    while (*at > '"' && *at != ',' && (*at | ' ') != '}')
        at++;
    *value = (ratemap_text){start, (size_t)(at - start)};
    return at > start ? at : NULL;
}

static inline enum json_step json_scan_next(struct json_scan *scan)
{
    char *at =
        scan->depth > 0 ? json_scan_advance(scan, scan->at) : json_scan_enter(scan, scan->at);

    while (at && scan->depth > 0) {
        at = skip_blanks(at);
        scan->is_string = *at == '"';
        if (scan->is_string || (*at != '{' && *at != '[')) {
            scan->at = scan->is_string ? quoted_read(at + 1, &scan->value)
                                       : json_scan_literal(at, &scan->value);
            return scan->at ? JSON_VALUE : JSON_BAD;
        }
        at = json_scan_enter(scan, at);
    }
    return at && !*at ? JSON_END : JSON_BAD;
}
