#include "base/url.h"

#include <string.h>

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

size_t path_decode_if(struct span path, char *out, bool wants(char byte))
{
    size_t length = 0;

    while (path.length > 0) {
        struct span before = path;

        if (path.start[0] != '%') {
            path = span_tail(path, span_find(path, '%'));
        } else {
            char byte = url_take(&path, false);
            if (!wants || wants(byte)) {
                out[length++] = byte;
                continue;
            }
        }
        memmove(out + length, before.start, before.length - path.length);
        length += before.length - path.length;
    }
    return length;
}

size_t path_decode(struct span path, char *out)
{
    return path_decode_if(path, out, NULL);
}

size_t path_merge_slashes(struct span path, char *out)
{
    size_t length = 0;

    while (path.length > 0) {
        struct span segment = path_take_segment(&path);

        if (segment.length > 1 || path.length == 0) {
            memmove(out + length, segment.start, segment.length);
            length += segment.length;
        }
    }
    return length;
}

size_t path_resolve_dots(struct span path, char *out)
{
    size_t length = 0;

    while (path.length > 0) {
        struct span segment = path_take_segment(&path);
        bool is_parent = span_is(segment, "/..");

        if (!is_parent && !span_is(segment, "/.")) {
            memmove(out + length, segment.start, segment.length);
            length += segment.length;
            continue;
        }
        while (is_parent && length > 0 && out[--length] != '/')
            continue;
        if (path.length == 0)
            out[length++] = '/';
    }
    return length;
}

struct span path_normalize(struct span path, char *out)
{
    path = (struct span){out, path_merge_slashes(path, out)};
    path.length = path_resolve_dots(path, out);
    return path_without_trailing_slashes(path);
}

size_t path_loosen(struct span path, char *out)
{
    size_t length = 0;
    bool is_parameter = false;

    for (size_t i = 0; i < path.length; i++) {
        char byte = path.start[i];

        is_parameter = byte == ';' || (is_parameter && byte != '/');
        if (!is_parameter)
            out[length++] = byte_to_lower(byte);
    }
    return length;
}
