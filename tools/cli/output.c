#include "output.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define LINE_BYTES 1024

struct utf8_char utf8_next(const char *bytes, size_t available)
{
    static const uint32_t min[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    unsigned char lead = (unsigned char)bytes[0];

    if (lead < 0x80)
        return (struct utf8_char){1, lead};

    size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    if (lead < 0xc0 || lead >= 0xf8 || length > available)
        return (struct utf8_char){0};

    uint32_t code_point = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return (struct utf8_char){0};
        code_point = code_point << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
    bool is_valid = code_point >= min[length] && code_point <= 0x10ffff && !is_surrogate;
    return is_valid ? (struct utf8_char){length, code_point} : (struct utf8_char){0};
}

size_t utf8_truncate(const char *bytes, size_t length, size_t max)
{
    if (length <= max)
        return length;
    for (size_t tail = 1; tail < 4 && tail <= max; tail++) {
        const char *last = bytes + max - tail;
        if ((unsigned char)*last >= 0xc0)
            return utf8_next(last, tail).length > 0 ? max : max - tail;
    }
    return max;
}

int quoted_length(const char *text)
{
    return (int)utf8_truncate(text, strlen(text), QUOTED_BYTES_MAX);
}

bool is_control(uint32_t code_point)
{
    return code_point < ' ' || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

void write_escaped(FILE *file, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        struct utf8_char next = utf8_next(bytes + at, length - at);
        if (next.length == 0 || is_control(next.code_point)) {
            fprintf(file, "\\x%02x", (unsigned char)bytes[at++]);
        } else {
            fwrite(bytes + at, 1, next.length, file);
            at += next.length;
        }
    }
}

void write_truncated(FILE *file, ratemap_text text, size_t max)
{
    write_escaped(file, text.start, utf8_truncate(text.start, text.length, max));
    fputs(text.length > max ? "..." : "", file);
}

int widen_column(int width, const char *cell)
{
    return cell && (int)strlen(cell) > width ? (int)strlen(cell) : width;
}

bool text_buffer_open(struct text_buffer *buffer)
{
    *buffer = (struct text_buffer){0};
    buffer->file = open_memstream(&buffer->text, &buffer->length);
    return buffer->file != NULL;
}

bool text_buffer_close(struct text_buffer *buffer)
{
    return buffer->file && fclose(buffer->file) == 0;
}

/* Uses a single write, so that lines from several workers do not interleave. */
bool print_error(const char *format, ...)
{
    char message[LINE_BYTES];
    struct text_buffer safe;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    if (text_buffer_open(&safe))
        write_escaped(safe.file, message, strlen(message));
    fprintf(stderr, "ratemap: %s\n", text_buffer_close(&safe) ? safe.text : "out of memory");
    free(safe.text);
    return false;
}

/* A policy file error gets no prefix, because editors look for "FILE:LINE: " at the line's start.
 */
bool print_lib_error(const ratemap_error *error)
{
    fprintf(stderr, "%s%s\n", error->code == RATEMAP_ERR_CONFIG ? "" : "ratemap: ", error->message);
    return false;
}
