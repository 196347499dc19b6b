/* A piece of text that is not NUL-terminated. Nothing here depends on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    const char *start;
    size_t length;
};

struct span span_of(const char *text);
struct span span_head(struct span span, size_t length);
struct span span_tail(struct span span, size_t skipped);
struct span span_trim(struct span span);

/* How many bytes of white space `span` starts with. */
size_t span_space(struct span span);

/* Where `byte` first stands, or the length. */
size_t span_find(struct span span, char byte);

/* Takes what precedes `separator` from the front of `rest`, and drops the separator. */
struct span span_cut(struct span *rest, char separator);

/* Takes the next word, or an empty one at the end. White space and `separators` part words. */
struct span span_word(struct span *rest, const char *separators);

/* Without the single or double quotes around it, if it has any. */
struct span span_unquoted(struct span text);

/* These ignore letter case; `word` is in lower case. span_take drops the word and any space after
 * it from the front of `span`. */
bool span_is(struct span span, const char *word);
bool span_is_like(struct span span, struct span word);
bool span_take(struct span *span, const char *word);

/* One digit or more, and nothing else. */
bool span_read_number(struct span digits, uint64_t most, uint64_t *number);
bool span_read_octal(struct span digits, uint64_t most, uint64_t *number);

/* Whether every byte is a letter, a digit or one of `marks`. */
bool span_is_made_of(struct span text, const char *marks);

/* Adds a NUL. False if that does not fit. */
bool span_copy(char *to, size_t capacity, struct span text);
bool span_copy_lower(char *to, size_t capacity, struct span text);
