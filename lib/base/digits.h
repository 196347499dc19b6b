/* Text for every request, where printf would cost several checks. Each call returns the end of what
 * it wrote, and adds no NUL.
 */
#pragma once

#include <stdint.h>
#include <string.h>

static inline char *put_bytes(char *out, const char *bytes, size_t length)
{
    memcpy(out, bytes, length);
    return out + length;
}

static inline char *put_text(char *out, const char *text)
{
    return put_bytes(out, text, strlen(text));
}

static inline char *put_number(char *out, uint64_t number, unsigned base)
{
    char *end = out + 1;

    for (uint64_t rest = number / base; rest > 0; rest /= base)
        end++;
    for (char *digit = end; digit > out; number /= base)
        *--digit = "0123456789abcdef"[number % base];
    return end;
}

static inline char *put_decimal(char *out, uint64_t number)
{
    return put_number(out, number, 10);
}
