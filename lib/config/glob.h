/* The globs of `host` and `user_agent`. "*" is any text and "?" is any byte, and case is ignored.
 *
 * The stars divide a glob into pieces. Each piece is matched at its earliest place, so matching
 * never backtracks, and takes time in proportion to the text.
 */
#pragma once

#include "config/ini.h"
#include "config/string_builder.h"

#define GLOB_BYTES_MAX 255
#define GLOBS_MAX      1024

/* This stands for a missing or empty User-Agent, as it does in an access log. */
#define NO_USER_AGENT "-"

struct glob {
    struct span text; /* in lower case */
    const struct span *pieces;
    size_t piece_count; /* one more than its stars, so a piece may be empty */
};

struct globs {
    struct glob *list;
    size_t count;
    struct span *pieces;
    char *text;
};

/* Parses globs that are separated by commas. Call globs_free afterwards, even on failure. */
bool entry_globs(const struct source *source, const struct entry *entry, struct globs *globs);

/* The same, but spaces also separate them, and only what a host name can have is accepted. */
bool entry_host_globs(const struct source *source, const struct entry *entry, struct globs *globs);
void globs_free(struct globs *globs);

/* Whether any of them matches the whole text. */
bool globs_match(const struct globs *globs, struct span text);

/* Whether `globs` is sure to match all that `other` matches. No globs at all match everything. */
bool globs_cover(const struct globs *globs, const struct globs *other);

/* Prints the normal form, which is part of the region format. */
void globs_print(struct string_builder *out, const struct globs *globs);
