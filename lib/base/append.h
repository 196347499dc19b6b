/* Appends text and numbers to a buffer, for per-request code where printf is too slow. Each
 * function returns the end of what it wrote, and adds no NUL. */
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

static inline char *put_decimal(char *out, uint64_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    char *end = out + 1, *at;

    for (uint64_t bound = 1, tens = number / 10; bound <= tens; bound *= 10)
        end++;
    for (at = end; at - out >= 2; number /= 100)
        memcpy(at -= 2, &pairs[number % 100 * 2], 2);
    if (at > out)
        *out = (char)('0' + number);
    return end;
}
