/* Small helpers for the text of log lines. */
#pragma once

#include "array.h"
#include "text_of.h"

#define TEXT_OF(literal) ((ratemap_text){(literal), sizeof(literal) - 1})

static inline ratemap_text text_from(ratemap_text text, size_t offset)
{
    return (ratemap_text){text.start + offset, text.length - offset};
}

static inline bool text_starts_with(ratemap_text text, const char *prefix)
{
    return text.length >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(ratemap_text text, const char *suffix)
{
    return text.length >= strlen(suffix) &&
           text_starts_with(text_from(text, text.length - strlen(suffix)), suffix);
}

static inline bool text_is(ratemap_text text, const char *word)
{
    return text.length == strlen(word) && memcmp(text.start, word, text.length) == 0;
}

/* Servers log "-" or nothing for a missing value. */
static inline bool is_absent(ratemap_text value)
{
    return value.length == 0 || text_is(value, "-");
}

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool is_letter(char byte)
{
    return (byte | ' ') >= 'a' && (byte | ' ') <= 'z';
}

static inline bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* As with strchr, the result is writable if the argument is. */
static inline char *skip_blanks(const char *at)
{
    while (is_blank(*at))
        at++;
    return (char *)at;
}
