/* Showing text that may hold any bytes. */
#pragma once

#include <ratemap.h>
#include <stdio.h>

struct character {
    size_t length; /* 0 if the bytes are not UTF-8 */
    uint32_t point;
};

struct character utf8_next(const char *bytes, size_t available);

/* Returns `length` if it is at most `max`. Otherwise returns `max`, less the bytes of a character
 * that the cut would split. Reads at most `max` bytes. */
size_t utf8_truncate(const char *bytes, size_t length, size_t max);

/* How much of a user's string an error message quotes, as the precision of "%.*s". */
#define QUOTED_BYTES_MAX 80
int quoted_length(const char *text);

/* Whether a terminal would act on it: C0, DEL, C1, and those that break a line or reverse one. */
bool is_control(uint32_t point);

/* Control characters and invalid bytes are written as \xNN. */
void write_safely(FILE *file, const char *bytes, size_t length);

/* The same, but text of more than `max` bytes is truncated and ends with "...". */
void write_truncated(FILE *file, ratemap_text text, size_t max);

/* One line on stderr, with the same escapes. Both return false. */
__attribute__((format(printf, 1, 2))) bool complain(const char *format, ...);
bool complain_of(const ratemap_error *error);

/* A stream into memory. Close it even if it did not open, and then free `text`. */
struct text_buffer {
    FILE *file;
    char *text;
    size_t length;
};

bool text_buffer_open(struct text_buffer *buffer);
bool text_buffer_close(struct text_buffer *buffer);
