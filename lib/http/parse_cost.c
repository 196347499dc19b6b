/* Parses a cost that a header or a server's variable gives. */
#include <errno.h>
#include <float.h>
#include <locale.h>
#include <ratemap.h>
#include <stdlib.h>
#include <string.h>

static bool parse_decimal(const char *text, size_t length, double *cost)
{
    char *end;

    /* strtod alone would accept spaces, a minus sign, hexadecimal, "inf" and "nan". */
    if (strspn(text, "0123456789.eE+-") != length || text[0] == '-')
        return false;

    /* A script that runs inside the server may have changed the decimal point. */
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale)
        return false;
    errno = 0;
    *cost = strtod_l(text, &end, locale);
    if (*cost == 0 && errno == ERANGE)
        *cost = DBL_MIN; /* too small for a double, but not free */
    freelocale(locale);
    return end == text + length && *cost <= DBL_MAX;
}

bool ratemap_parse_cost(ratemap_text text, double *cost)
{
    char buffer[64];

    if (!text.start || text.length == 0 || !cost)
        return false;

    char *copy = text.length < sizeof buffer ? buffer : malloc(text.length + 1);
    if (!copy)
        return false;
    memcpy(copy, text.start, text.length);
    copy[text.length] = '\0';
    bool ok = parse_decimal(copy, text.length, cost);
    if (copy != buffer)
        free(copy);
    return ok;
}
