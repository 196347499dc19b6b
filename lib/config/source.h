/* Loading policy text, and reporting errors and warnings by file name and line. */
#pragma once

#include "config/messages.h"

#define SOURCE_BYTES_MAX ((size_t)1024 * 1024)
#define WARNINGS_MAX     50

/* The name of policy text that is not from a file. */
#define TEXT_SOURCE_NAME "<text>"

struct source {
    const char *name;          /* NULL for an argument of a call, whose errors name no place */
    struct span text;          /* UTF-8, without a byte-order mark */
    struct messages *warnings; /* NULL to ignore them */
    ratemap_error *error;
    bool may_name_files; /* false for text from a region */
    bool is_url;         /* its errors name no line */
};

/* What a file is, for messages, and how large it may be. */
struct source_kind {
    const char *action;
    const char *text_name;
    size_t bytes_max;
};

extern const struct source_kind policy_source;

/* The text is in `storage`, which the caller frees, even after a failure. */
bool source_from_file(struct source *source, const struct source_kind *kind, const char *path,
                      char **storage, ratemap_error *error);
bool source_from_text(struct source *source, const char *text, ratemap_error *error);

/* Reports "NAME:LINE: ..." and returns false. */
PRINTF_LIKE(3, 4) bool fail_at(const struct source *source, unsigned line, const char *format, ...);

/* Adds "NAME:LINE: warning: ...". After WARNINGS_MAX, one last line says that there are more. */
PRINTF_LIKE(3, 4) void warn_at(const struct source *source, unsigned line, const char *format, ...);
