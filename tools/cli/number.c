#include "number.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <ratemap.h>
#include <stdio.h>
#include <stdlib.h>

#include "array.h"
#include "text_of.h"

/* Twice the largest limit. */
#define COST_THOUSANDTHS_MAX 2e15

static bool read_integer(const char **text, int64_t max, int64_t *number)
{
    const char *start = *text;

    for (*number = 0; isdigit((unsigned char)**text); ++*text) {
        *number = *number * 10 + (**text - '0');
        if (*number > max)
            return false;
    }
    return *text > start;
}

bool parse_cost(const char *text, double *cost)
{
    return ratemap_parse_cost(text_of(text), cost);
}

void pause_for(int64_t ns)
{
    ratemap_decision_wait(&(ratemap_decision){.delay_ns = ns});
}

bool parse_integer(const char *text, int max, int *number)
{
    int64_t wide;

    if (!read_integer(&text, max, &wide) || *text)
        return false;
    *number = (int)wide;
    return true;
}

bool parse_positive_integer(const char *text, int max, int *number)
{
    return parse_integer(text, max, number) && *number >= 1;
}

bool parse_seconds(const char *text, int64_t *ns)
{
    int64_t seconds = 0, fraction = 0;
    bool starts_at_point = text[0] == '.' && isdigit((unsigned char)text[1]);

    if (!starts_at_point && !read_integer(&text, INT64_MAX / NS_PER_SECOND, &seconds))
        return false;
    if (*text == '.') {
        for (int64_t place = NS_PER_SECOND / 10; isdigit((unsigned char)*++text); place /= 10)
            fraction += (*text - '0') * place;
    }
    return !*text && !__builtin_add_overflow(seconds * NS_PER_SECOND, fraction, ns);
}

/* Rounds up, except that the double nearest to a whole thousandth counts as that thousandth. */
uint64_t cost_in_thousandths(double cost, double unit)
{
    uint64_t step = (uint64_t)llround(unit * 1000);
    double nearest = fmin(round(cost * 1000), COST_THOUSANDTHS_MAX);
    uint64_t thousandths = (uint64_t)nearest + (nearest / 1000 < cost);

    return (thousandths + step - 1) / step * step;
}

struct number_text format_seconds(int64_t ns)
{
    struct number_text number;
    int length = snprintf(number.text, sizeof number.text, "%" PRId64 ".%09" PRId64,
                          ns / NS_PER_SECOND, ns % NS_PER_SECOND);

    while (number.text[length - 1] == '0')
        length--;
    number.text[length - (number.text[length - 1] == '.')] = '\0';
    return number;
}

struct number_text format_amount(double amount)
{
    struct number_text number;

    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(number.text, sizeof number.text, "%.*g", digits, amount);
        if (strtod(number.text, NULL) == amount)
            break;
    }
    return number;
}

struct number_text format_size(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct number_text number;
    double size = (double)bytes / 1024;
    size_t unit = 0;

    for (; size >= 1024; unit++)
        size /= 1024;
    snprintf(number.text, sizeof number.text, "%.1f %s", size, units[unit]);
    return number;
}

struct number_text format_si(double amount)
{
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P", "E"};
    struct number_text number;
    size_t power = 0;

    for (; amount >= 999.5 && power + 1 < COUNT_OF(suffixes); power++)
        amount /= 1000;
    snprintf(number.text, sizeof number.text, amount > 0 && amount < 1 ? "%.1f%s" : "%.3g%s",
             amount, suffixes[power]);
    return number;
}

static const struct time_unit {
    int64_t ns;
    const char *symbol;
} time_units[] = {{86400 * NS_PER_SECOND, "d"},
                  {3600 * NS_PER_SECOND, "h"},
                  {60 * NS_PER_SECOND, "m"},
                  {NS_PER_SECOND, "s"},
                  {NS_PER_MS, "ms"}};

static struct number_text format_in_unit(int64_t count, const struct time_unit *unit)
{
    struct number_text number;

    snprintf(number.text, sizeof number.text, "%" PRId64 "%s", count, unit->symbol);
    return number;
}

struct number_text format_age(int64_t seconds)
{
    const struct time_unit *unit = time_units;

    while (unit->ns > NS_PER_SECOND && seconds < unit->ns / NS_PER_SECOND)
        unit++;
    return format_in_unit(seconds / (unit->ns / NS_PER_SECOND), unit);
}

struct number_text format_time_left(int64_t ns)
{
    const struct time_unit *unit = time_units;
    struct number_text number;

    /* A time just below a unit, such as 59m 59.9s, rounds up to that unit. */
    while (unit[1].ns >= NS_PER_SECOND &&
           ns <= unit->ns - (unit[2].ns < NS_PER_SECOND ? NS_PER_SECOND : unit[2].ns))
        unit++;
    if (unit->ns == NS_PER_SECOND)
        return format_in_unit((ns - 1) / NS_PER_SECOND + 1, unit);

    int64_t small = (ns - 1) / unit[1].ns + 1, in_large = unit->ns / unit[1].ns;
    if (small % in_large == 0)
        return format_in_unit(small / in_large, unit);
    snprintf(number.text, sizeof number.text, "%.15s %.15s",
             format_in_unit(small / in_large, unit).text,
             format_in_unit(small % in_large, unit + 1).text);
    return number;
}

struct number_text format_period_ns(int64_t ns)
{
    struct number_text number;

    for (size_t i = 0; i < COUNT_OF(time_units); i++) {
        if (ns % time_units[i].ns == 0)
            return format_in_unit(ns / time_units[i].ns, &time_units[i]);
    }
    snprintf(number.text, sizeof number.text, "%.24ss", format_seconds(ns).text);
    return number;
}
