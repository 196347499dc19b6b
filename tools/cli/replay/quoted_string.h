/* Text in double quotes, as web servers and JSON write it. It lies in a line of lines.h. */
#pragma once

#include <endian.h>
#include <ratemap.h>
#include <string.h>

/* Writes 1 to 4 bytes, and returns their end. */
char *put_utf8(char *to, uint32_t point);

/* The first quote, backslash or NUL. Most texts are too short for a call of strcspn to pay. */
static inline char *quoted_stop(char *at)
{
    typedef char block __attribute__((vector_size(16)));

    for (;; at += sizeof(block)) {
        block bytes;
        uint64_t marks[2];

        memcpy(&bytes, at, sizeof bytes);
        bytes = (block)((bytes == 0) | (bytes == '"') | (bytes == '\\'));
        memcpy(marks, &bytes, sizeof marks);
        if (marks[0])
            return at + __builtin_ctzll(le64toh(marks[0])) / 8;
        if (marks[1])
            return at + 8 + __builtin_ctzll(le64toh(marks[1])) / 8;
    }
}

/* For quoted_take: `stop` is the first backslash. */
char *quoted_unescape(char *stop, ratemap_text *text);

/* Reads from just after an opening quote, and undoes the escapes in place. Returns what follows the
 * closing quote; or NULL if there is none, and `text` is then the rest of the line. */
static inline char *quoted_take(char *start, ratemap_text *text)
{
    char *stop = quoted_stop(start);

    *text = (ratemap_text){start, (size_t)(stop - start)};
    if (*stop == '"')
        return stop + 1;
    return *stop ? quoted_unescape(stop, text) : NULL;
}

static inline bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static inline char *skip_blanks(char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

static inline bool text_is(ratemap_text text, const char *word)
{
    return text.length == strlen(word) && memcmp(text.start, word, text.length) == 0;
}
