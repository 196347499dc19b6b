/* Error reporting, and formatting values for messages. */
#pragma once

#include <ratemap.h>

#include "base/compiler.h"
#include "base/span.h"

/* Copies `text` as a string, writing control characters, invisible characters and invalid UTF-8 as
 * \xNN. It stops before the first character that does not fit, and returns the bytes it read. */
size_t escape_text(char *out, size_t size, struct span text);

/* These fill `error` with escaped text and return false, so a caller can `return fail(...)`. */
PRINTF_LIKE(3, 4) bool fail(ratemap_error *error, int code, const char *format, ...);
bool fail_out_of_memory(ratemap_error *error);

/* "cannot ACTION PATH: strerror(errno)", with the code that matches errno. */
bool fail_errno(ratemap_error *error, const char *action, const char *path);

/* A short string returned by value, to be used as `format_...(value).text`. */
struct formatted {
    char text[200];
};

/* Both escape their text. A long quote keeps its start, and a long path keeps its end. */
struct formatted format_quoted(struct span text);
struct formatted format_path(const char *path);
struct formatted format_bytes(uint64_t bytes);
