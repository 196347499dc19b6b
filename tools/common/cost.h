/* A cost as a client or a configuration writes it. */
#pragma once

#include <errno.h>
#include <float.h>
#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A decimal number from 0 up, perhaps with an exponent. */
static inline bool parse_cost(const char *text, double *cost)
{
    char *end;

    /* strtod alone would take spaces, signs, hexadecimal, "inf" and "nan". */
    if (text[strspn(text, "0123456789.eE+-")] || text[0] == '-')
        return false;

    /* A script that runs inside a server may have changed the decimal point. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    errno = 0;
    *cost = strtod_l(text, &end, plain);
    if (*cost == 0 && errno == ERANGE)
        *cost = DBL_MIN; /* too small for a double, but not free */
    freelocale(plain);
    return end > text && !*end && *cost <= DBL_MAX;
}
