/* Builds a string of any length. base/read_file.h says why this is not open_memstream. */
#pragma once

#include "base/error.h"

struct string_builder;

/* A failure is reported by print_to_string. */
PRINTF_LIKE(2, 3) void string_add(struct string_builder *out, const char *format, ...);

/* The caller frees `text`, even after a failure. */
bool print_to_string(void (*print)(struct string_builder *, const void *), const void *value,
                     char **text, ratemap_error *error);
