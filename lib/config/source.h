/* Loading policy text, and reporting errors by file name and line. */
#pragma once

#include "base/error.h"

#define SOURCE_BYTES_MAX ((size_t)1024 * 1024)

struct source {
    const char *name;
    struct span text; /* UTF-8, without a byte-order mark */
    char *storage;
    ratemap_error *error;
};

/* Call source_free afterwards, even on failure. */
bool source_from_file(struct source *source, const char *path, ratemap_error *error);
bool source_from_text(struct source *source, const char *text, ratemap_error *error);
void source_free(struct source *source);

/* Reports "NAME:LINE: ..." and returns false. */
PRINTF_LIKE(3, 4) bool fail_at(const struct source *source, unsigned line, const char *format, ...);
