/* Appends text and numbers to a buffer, for per-request code where printf is too slow. Each
 * function returns the end of what it wrote, and adds no NUL. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/integer.h"

static inline char *put_bytes(char *out, const char *bytes, size_t length)
{
    memcpy(out, bytes, length);
    return out + length;
}

static inline char *put_text(char *out, const char *text)
{
    return put_bytes(out, text, strlen(text));
}

static inline unsigned count_digits(uint64_t number)
{
    /* clang-format off */
    static const uint64_t lowest[] = {
        0, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000,
        100000000000, 1000000000000, 10000000000000, 100000000000000, 1000000000000000,
        10000000000000000, 100000000000000000, 1000000000000000000, 10000000000000000000U,
    };
    /* clang-format on */
    unsigned digits = bits_for(number) * 1233 / 4096; /* times log10(2), so at most one too few */

    return digits + (number >= lowest[digits]);
}

static inline char *put_decimal(char *out, uint64_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    char *end = out + count_digits(number), *at = end;

    /* Four digits at a time halve the chain of dependent divisions. */
    for (; number >= 10000; number /= 10000) {
        size_t low = number % 10000;

        memcpy(at -= 2, &pairs[low % 100 * 2], 2);
        memcpy(at -= 2, &pairs[low / 100 * 2], 2);
    }
    if (number >= 100) {
        memcpy(at - 2, &pairs[number % 100 * 2], 2);
        number /= 100;
    }
    if (number >= 10)
        memcpy(out, &pairs[number * 2], 2);
    else
        *out = (char)('0' + number);
    return end;
}
