/* Safe output of untrusted text. Valid UTF-8 is printed as is, and anything else is escaped. */
#pragma once

#include <ratemap.h>
#include <stdio.h>

struct utf8_char {
    size_t length; /* 0 if the bytes are not UTF-8 */
    uint32_t code_point;
};

struct utf8_char utf8_next(const char *bytes, size_t available);

/* Returns `length` if it is at most `max`. Otherwise returns `max`, less the bytes of a character
 * that the cut would split. Reads at most `max` bytes. */
size_t utf8_truncate(const char *bytes, size_t length, size_t max);

/* How much of a user's string an error message quotes, as the precision of "%.*s". */
#define QUOTED_BYTES_MAX 80
int quoted_length(const char *text);

/* True for C0, DEL, C1, line and paragraph separators, and bidi overrides and isolates. */
bool is_control(uint32_t code_point);

/* Writes control characters and invalid bytes as \xNN. */
void write_escaped(FILE *file, const char *bytes, size_t length);

/* The same, but text of more than `max` bytes is truncated and ends with "...". */
void write_truncated(FILE *file, ratemap_text text, size_t max);

/* Print one escaped line on stderr. They return false, so that a caller can return their result. */
__attribute__((format(printf, 1, 2))) bool print_error(const char *format, ...);
bool print_lib_error(const ratemap_error *error);

/* Returns the width of a table column after `cell` is added to it. `cell` may be NULL. */
int widen_column(int width, const char *cell);

/* An in-memory stream. Close it even if opening failed, and then free `text`. */
struct text_buffer {
    FILE *file;
    char *text;
    size_t length;
};

bool text_buffer_open(struct text_buffer *buffer);
bool text_buffer_close(struct text_buffer *buffer);
