/* String slices: text that is not NUL-terminated. Nothing here depends on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *start;
    size_t length;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline struct span span_head(struct span span, size_t length)
{
    return (struct span){span.start, length};
}

static inline struct span span_tail(struct span span, size_t skipped)
{
    return (struct span){span.start + skipped, span.length - skipped};
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

struct span span_trim(struct span span);

/* Returns the number of bytes of leading white space. */
size_t span_space(struct span span);

/* Returns the index of the first `byte`, or the length if there is none. */
static inline size_t span_find(struct span span, char byte)
{
    const char *found = memchr(span.start, byte, span.length);
    return found ? (size_t)(found - span.start) : span.length;
}

static inline bool byte_is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte);
}

/* The same as span_find for any byte of `set`. */
static inline size_t span_find_any(struct span span, const char *set)
{
    size_t at = 0;

    while (at < span.length && !byte_is_one_of(span.start[at], set))
        at++;
    return at;
}

static inline char byte_to_lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

static inline bool span_is_printable(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.start[i] < ' ' || text.start[i] > '~')
            return false;
    }
    return true;
}

static inline size_t span_count(struct span text, char byte)
{
    size_t count = 0;

    for (size_t i = 0; i < text.length; i++)
        count += text.start[i] == byte;
    return count;
}

/* Removes and returns the text before `separator`, and drops the separator. */
static inline struct span span_cut(struct span *rest, char separator)
{
    struct span piece = span_head(*rest, span_find(*rest, separator));

    *rest = span_tail(*rest, piece.length + (piece.length < rest->length));
    return piece;
}

/* Removes and returns the next word, which is empty at the end. Words are separated by white space
 * or any of `separators`. */
struct span span_word(struct span *rest, const char *separators);

/* Strips enclosing single or double quotes, if any. */
struct span span_unquoted(struct span text);

/* These ignore case; `word` must be in lower case. span_take removes the word and any following
 * space from the front of `span`. */
bool span_is(struct span span, const char *word);
bool span_is_like(struct span span, struct span word);
bool span_take(struct span *span, const char *word);

/* These accept one or more digits, and nothing else. */
bool span_read_number(struct span digits, uint64_t most, uint64_t *number);
bool span_read_octal(struct span digits, uint64_t most, uint64_t *number);

/* Whether every byte is a letter, a digit or one of `marks`. */
bool span_is_made_of(struct span text, const char *marks);

/* These add a NUL, and return false if the result does not fit. */
bool span_copy(char *to, size_t capacity, struct span text);
bool span_copy_lower(char *to, size_t capacity, struct span text);
