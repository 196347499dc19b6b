/* Dates in the Gregorian calendar, as days since 1970. Years are from 1 to 9999. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECONDS_PER_DAY INT64_C(86400)

static inline int64_t divide_down(int64_t dividend, int64_t divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

static inline bool is_leap_year(int64_t year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

/* The first day of a month. `months` counts from January 1970, and may be negative. */
static inline int64_t first_day_of_month(int64_t months)
{
    static const int64_t days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    int64_t years = divide_down(months, 12), month = months - 12 * years, last_year = 1969 + years;
    int64_t leap_days = last_year / 4 - last_year / 100 + last_year / 400 - 477; /* 477 by 1970 */

    return 365 * years + leap_days + days_before[month] + (month > 1 && is_leap_year(1970 + years));
}

static inline int64_t month_of_day(int64_t day)
{
    int64_t months = divide_down(day * 4800, 146097) + 1; /* 400 years have that many of each */

    while (first_day_of_month(months) > day)
        months--;
    return months;
}

/* Sunday is 0. */
static inline int64_t weekday_of(int64_t day)
{
    return day + 4 - 7 * divide_down(day + 4, 7);
}
