/* Filling in a ratemap_error, and making values fit to be shown in one. */
#pragma once

#include <ratemap.h>

#include "base/compiler.h"
#include "base/span.h"

/* Both fill `error` and return false, so that a caller can `return fail(...)`. */
PRINTF_LIKE(3, 4) bool fail(ratemap_error *error, int code, const char *format, ...);

/* "cannot ACTION PATH: the system's reason", with the code that suits errno. */
bool fail_errno(ratemap_error *error, const char *action, const char *path);

bool fail_out_of_memory(ratemap_error *error);

/* A value made short and printable, to be passed on as `show_...(value).text`. */
struct formatted {
    char text[200];
};

/* In quotes, with all but printable ASCII escaped, so that look-alike characters show. */
struct formatted format_quoted(struct span text);
struct formatted format_path(const char *path);
struct formatted format_bytes(uint64_t bytes);
