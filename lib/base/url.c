#include "base/url.h"

#include <string.h>

struct target target_split(struct span target)
{
    struct span query = span_cut(&target, '#');
    struct span path = span_cut(&query, '?');
    size_t slash = span_find(path, '/');

    if (slash > 0 && path.start[slash - 1] == ':' && slash < path.length) {
        bool has_host = slash + 1 < path.length && path.start[slash + 1] == '/';
        path = span_tail(path, has_host ? slash + 2 : slash);
        path = span_tail(path, span_find(path, '/'));
    }
    return (struct target){path, query};
}

/* Returns 16 if it is not a hex digit. */
static unsigned hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return (unsigned)(digit - '0');
    return (digit | 0x20) >= 'a' && (digit | 0x20) <= 'f' ? (unsigned)((digit | 0x20) - 'a' + 10)
                                                          : 16;
}

char url_take(struct span *text, bool plus_is_space)
{
    const char *at = text->start;

    if (at[0] == '%' && text->length >= 3 && hex_value(at[1]) < 16 && hex_value(at[2]) < 16) {
        *text = (struct span){at + 3, text->length - 3};
        return (char)(hex_value(at[1]) << 4 | hex_value(at[2]));
    }
    *text = (struct span){at + 1, text->length - 1};
    return (char)(plus_is_space && at[0] == '+' ? ' ' : at[0]);
}

static void append(struct path *path, char byte)
{
    if (path->length < sizeof path->text)
        path->text[path->length++] = byte;
}

static void drop_segment(struct path *path)
{
    const char *slash = memrchr(path->text, '/', path->length);
    path->length = slash ? (size_t)(slash - path->text) : 0;
}

/* The fast path: most paths are already normalized. */
static bool copy_if_normalized(struct span raw, struct path *path)
{
    if (raw.length == 0 || raw.length > sizeof path->text || raw.start[0] != '/')
        return false;
    for (size_t i = 1; i < raw.length; i++) {
        char byte = raw.start[i];
        if (byte <= '/' && (byte == '%' || (byte >= '.' && raw.start[i - 1] == '/')))
            return false;
    }
    path->length = raw.length - (raw.start[raw.length - 1] == '/');
    memcpy(path->text, raw.start, path->length);
    return true;
}

/* Segments that do not fit are still counted, because enough ".." segments can shorten a path of
 * any length to one that has a limit. */
void path_normalize(struct span raw, struct path *path)
{
    size_t unwritten = 0;

    if (copy_if_normalized(raw, path))
        return;
    path->length = 0;
    while (raw.length > 0) {
        size_t start = path->length, bytes = 0, dots = 0;

        append(path, '/');
        for (char byte; raw.length > 0 && (byte = url_take(&raw, false)) != '/'; bytes++) {
            dots += byte == '.';
            append(path, byte);
        }
        if (bytes > 2 || dots < bytes) {
            unwritten += start == sizeof path->text;
            continue;
        }
        path->length = start;
        if (dots == 2 && unwritten > 0)
            unwritten--;
        else if (dots == 2)
            drop_segment(path);
    }
}
