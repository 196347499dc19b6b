#include "base/span.h"

#include <string.h>

/* Text pasted from a web page or a chat often contains these. */
#define NO_BREAK_SPACE "\xc2\xa0"

static size_t first_space(struct span span)
{
    if (span.length >= 1 && (span.start[0] == ' ' || span.start[0] == '\t'))
        return 1;
    return span.length >= 2 && memcmp(span.start, NO_BREAK_SPACE, 2) == 0 ? 2 : 0;
}

size_t span_space(struct span span)
{
    size_t total = 0;
    for (size_t width; (width = first_space(span_tail(span, total))) != 0;)
        total += width;
    return total;
}

struct span span_trim(struct span span)
{
    span = span_tail(span, span_space(span));
    for (;;) {
        if (span.length >= 1 && first_space(span_tail(span, span.length - 1)) == 1)
            span.length -= 1;
        else if (span.length >= 2 && first_space(span_tail(span, span.length - 2)) == 2)
            span.length -= 2;
        else
            return span;
    }
}

static size_t first_gap(struct span span, const char *separators)
{
    bool is_separator = span.length > 0 && byte_is_one_of(span.start[0], separators);
    return is_separator ? 1 : first_space(span);
}

struct span span_word(struct span *rest, const char *separators)
{
    for (size_t width; (width = first_gap(*rest, separators)) != 0;)
        *rest = span_tail(*rest, width);

    struct span word = span_head(*rest, 0);
    for (; rest->length > 0 && first_gap(*rest, separators) == 0; word.length++)
        *rest = span_tail(*rest, 1);
    return word;
}

struct span span_unquoted(struct span text)
{
    bool is_quoted = text.length >= 2 && (text.start[0] == '"' || text.start[0] == '\'') &&
                     text.start[text.length - 1] == text.start[0];
    return is_quoted ? span_trim(span_tail(span_head(text, text.length - 1), 1)) : text;
}

bool span_is_like(struct span span, struct span word)
{
    if (span.length != word.length)
        return false;
    for (size_t i = 0; i < span.length; i++) {
        if (byte_to_lower(span.start[i]) != word.start[i])
            return false;
    }
    return true;
}

bool span_is(struct span span, const char *word)
{
    return span_is_like(span, span_of(word));
}

bool span_take(struct span *span, const char *word)
{
    size_t length = strlen(word);
    if (span->length < length || !span_is(span_head(*span, length), word))
        return false;
    *span = span_trim(span_tail(*span, length));
    return true;
}

bool span_is_made_of(struct span text, const char *marks)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.start[i];
        if (!(byte >= 'a' && byte <= 'z') && !(byte >= 'A' && byte <= 'Z') &&
            !(byte >= '0' && byte <= '9') && !byte_is_one_of(byte, marks))
            return false;
    }
    return true;
}

bool span_copy(char *to, size_t capacity, struct span text)
{
    if (text.length >= capacity)
        return false;
    memcpy(to, text.start, text.length);
    to[text.length] = '\0';
    return true;
}

bool span_copy_lower(char *to, size_t capacity, struct span text)
{
    if (!span_copy(to, capacity, text))
        return false;
    for (size_t i = 0; i < text.length; i++)
        to[i] = byte_to_lower(to[i]);
    return true;
}

static bool read_digits(struct span digits, unsigned base, uint64_t most, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < digits.length; i++) {
        unsigned digit = (unsigned)(digits.start[i] - '0');
        if (digit >= base || __builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit, number) || *number > most)
            return false;
    }
    return digits.length > 0;
}

bool span_read_number(struct span digits, uint64_t most, uint64_t *number)
{
    return read_digits(digits, 10, most, number);
}

bool span_read_octal(struct span digits, uint64_t most, uint64_t *number)
{
    return read_digits(digits, 8, most, number);
}
