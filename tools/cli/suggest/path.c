#include "suggest/path.h"

#include <ctype.h>

#include "replay/text.h"

/* A segment with a digit is an id from these lengths on, if it is hexadecimal or if it is not. */
#define HEX_ID_BYTES   8
#define OTHER_ID_BYTES 20

static const char *const static_extensions[] = {
    "avif", "bmp", "css", "eot", "gif", "ico", "jpeg", "jpg",  "js",   "map",  "mjs",  "mp3",
    "mp4",  "otf", "png", "svg", "ttf", "txt", "wasm", "webm", "webp", "woff", "woff2"};

static bool is_static_file(ratemap_text path)
{
    const char *dot = memrchr(path.start, '.', path.length);
    ratemap_text extension = text_from(path, dot ? (size_t)(dot + 1 - path.start) : path.length);

    for (size_t i = 0; i < COUNT_OF(static_extensions); i++) {
        if (extension.length == strlen(static_extensions[i]) &&
            strncasecmp(extension.start, static_extensions[i], extension.length) == 0)
            return true;
    }
    return false;
}

static bool is_id(ratemap_text segment)
{
    size_t digits = 0, hex = 0, joints = 0;

    for (size_t i = 0; i < segment.length; i++) {
        digits += is_digit(segment.start[i]);
        hex += isxdigit((unsigned char)segment.start[i]) || segment.start[i] == '-';
        joints += !is_digit(segment.start[i]) && !is_letter(segment.start[i]);
    }
    return digits == segment.length ||
           (digits > 0 && ((hex == segment.length && hex >= HEX_ID_BYTES) ||
                           (joints == 0 && segment.length >= OTHER_ID_BYTES)));
}

/* An escape may stand only for a byte that is not ASCII, so that a path has one spelling. */
static bool is_escape(ratemap_text text)
{
    return text.length >= 3 && text.start[0] == '%' && isxdigit((unsigned char)text.start[1]) &&
           text.start[1] >= '8' && isxdigit((unsigned char)text.start[2]);
}

static bool copy_segment(ratemap_text segment, char *to)
{
    if (segment.length > SEGMENT_BYTES_MAX || text_ends_with(segment, "."))
        return false;
    for (size_t i = 0; i < segment.length; i++) {
        char byte = to[i] = segment.start[i];

        if (is_escape(text_from(segment, i))) {
            to[i + 1] = (char)toupper((unsigned char)segment.start[i + 1]);
            to[i + 2] = (char)toupper((unsigned char)segment.start[i + 2]);
            i += 2;
        } else if (!is_letter(byte) && !is_digit(byte) && !(byte && strchr("._~-", byte))) {
            return false;
        }
    }
    return true;
}

static bool add_segment(struct path *path, ratemap_text segment)
{
    size_t end = path->ends[path->segment_count];

    if (path->segment_count == PATH_SEGMENTS_MAX)
        return false;
    if (is_id(segment)) {
        segment = TEXT_OF(ID_SEGMENT);
        memcpy(path->text + end + 1, segment.start, segment.length);
    } else if (!copy_segment(segment, path->text + end + 1)) {
        return false;
    }
    path->text[end] = '/';
    path->ends[++path->segment_count] = end + 1 + segment.length;
    return true;
}

/* Removes and returns the text before the next slash. */
static ratemap_text take_segment(ratemap_text *rest)
{
    const char *slash = memchr(rest->start, '/', rest->length);
    ratemap_text segment = {rest->start, slash ? (size_t)(slash - rest->start) : rest->length};

    *rest = text_from(*rest, segment.length + (slash != NULL));
    return segment;
}

void path_read(struct path *path, ratemap_text target)
{
    bool has_host = text_starts_with(target, "http://") || text_starts_with(target, "https://");

    path->segment_count = path->ends[0] = 0;
    path->is_whole = has_host || text_starts_with(target, "/");
    for (int i = 0; has_host && i < 3; i++)
        take_segment(&target);
    path->is_static = is_static_file(target);

    while (path->is_whole && target.length > 0) {
        ratemap_text segment = take_segment(&target);
        path->is_whole = segment.length == 0 || add_segment(path, segment);
    }
    path->text[path->ends[path->segment_count]] = '\0';
}
