#include "base/calendar.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/civil.h"

/* Monday, 29 December 1969 */
#define FIRST_MONDAY (-3)

const char *const calendar_unit_names[] = {[CALENDAR_DAY] = "day",
                                           [CALENDAR_WEEK] = "week",
                                           [CALENDAR_MONTH] = "month",
                                           [CALENDAR_YEAR] = "year"};

uint64_t calendar_period_ns(enum calendar_unit unit)
{
    static const uint64_t days[] = {
        [CALENDAR_DAY] = 1, [CALENDAR_WEEK] = 7, [CALENDAR_MONTH] = 30, [CALENDAR_YEAR] = 365};

    return days[unit] * NS_PER_DAY;
}

bool calendars_are_equal(const struct calendar *a, const struct calendar *b)
{
    return a && b ? a->zone.count == b->zone.count && memcmp(a, b, calendar_bytes(a)) == 0 : a == b;
}

/* In these two, a period is a day, week, month or year, counted from the one that starts 1970. */
static int64_t period_of_day(uint64_t unit, int64_t day)
{
    if (unit == CALENDAR_DAY || unit == CALENDAR_WEEK)
        return unit == CALENDAR_DAY ? day : divide_down(day - FIRST_MONDAY, 7);
    return divide_down(month_of_day(day), unit == CALENDAR_YEAR ? 12 : 1);
}

static int64_t first_day_of_period(uint64_t unit, int64_t period)
{
    if (unit == CALENDAR_DAY || unit == CALENDAR_WEEK)
        return unit == CALENDAR_DAY ? period : FIRST_MONDAY + 7 * period;
    return first_day_of_month(unit == CALENDAR_YEAR ? 12 * period : period);
}

/* The first second since 1970 at which the local date has reached the period. */
static uint64_t start_of_period(const struct calendar *calendar, int64_t period)
{
    const struct zone *zone = &calendar->zone;
    int64_t midnight = first_day_of_period(calendar->unit, period) * SECONDS_PER_DAY;
    size_t index = zone_find(zone, midnight - ZONE_OFFSET_MAX);

    while (midnight - zone_offset(zone, index) >= zone_second(zone, index + 1))
        index++;

    int64_t second = midnight - zone_offset(zone, index);
    return (uint64_t)(second > zone_second(zone, index) ? second : zone_second(zone, index));
}

static int64_t offset_at(const struct calendar *calendar, int64_t second)
{
    return zone_offset(&calendar->zone, zone_find(&calendar->zone, second));
}

struct calendar_window calendar_window_at(const struct calendar *calendar, uint64_t now)
{
    int64_t second = (int64_t)(now / NS_PER_SECOND);
    int64_t period = period_of_day(
        calendar->unit, divide_down(second + offset_at(calendar, second), SECONDS_PER_DAY));

    /* If clocks go back across midnight, the old date returns, but its window does not. */
    while (start_of_period(calendar, period + 1) <= (uint64_t)second)
        period++;
    return (struct calendar_window){(uint64_t)(period - period_of_day(calendar->unit, -1)),
                                    start_of_period(calendar, period) * NS_PER_SECOND,
                                    start_of_period(calendar, period + 1) * NS_PER_SECOND};
}

#define CACHED_SECOND_BITS 40

static NEVER_INLINE struct calendar_window fill_cache(struct calendar_cache *cache, uint64_t now)
{
    struct calendar_window window = calendar_window_at(cache->calendar, now);
    uint64_t number = window.number << CACHED_SECOND_BITS;

    atomic_store_explicit(&cache->start, number | window.start_ns / NS_PER_SECOND,
                          memory_order_relaxed);
    atomic_store_explicit(&cache->end, number | window.end_ns / NS_PER_SECOND,
                          memory_order_relaxed);
    return window;
}

static ALWAYS_INLINE struct calendar_window cached_window(struct calendar_cache *cache,
                                                          uint64_t now)
{
    uint64_t start = atomic_load_explicit(&cache->start, memory_order_relaxed);
    uint64_t end = atomic_load_explicit(&cache->end, memory_order_relaxed);
    struct calendar_window window = {start >> CACHED_SECOND_BITS,
                                     low_bits(start, CACHED_SECOND_BITS) * NS_PER_SECOND,
                                     low_bits(end, CACHED_SECOND_BITS) * NS_PER_SECOND};

    return likely(end >> CACHED_SECOND_BITS == window.number && window.start_ns <= now &&
                  now < window.end_ns)
               ? window
               : fill_cache(cache, now);
}

uint64_t calendar_number(struct calendar_cache *cache, uint64_t now)
{
    return cached_window(cache, now).number;
}

uint64_t calendar_left_ns(struct calendar_cache *cache, uint64_t now)
{
    return cached_window(cache, now).end_ns - now;
}

uint64_t calendar_length_ns(struct calendar_cache *cache, uint64_t now)
{
    struct calendar_window window = cached_window(cache, now);

    return window.end_ns - window.start_ns;
}

void calendar_format(const struct calendar *calendar, uint64_t time_ns, char *out, size_t size)
{
    int64_t second = (int64_t)(time_ns / NS_PER_SECOND);
    int minutes = (int)(offset_at(calendar, second) / 60);
    time_t local = second + INT64_C(60) * minutes;
    struct tm fields;
    size_t used = strftime(out, size, "%Y-%m-%dT%H:%M:%S", gmtime_r(&local, &fields));

    snprintf(out + used, size - used, "%c%02d:%02d", minutes < 0 ? '-' : '+', abs(minutes) / 60,
             abs(minutes) % 60);
}
