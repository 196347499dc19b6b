/* Windows that follow the calendar in a time zone. A window starts at the first instant of its
 * local date, so a date that the zone skips has no window. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "base/integer.h"
#include "base/zone.h"

/* These numbers are stored in regions. */
enum calendar_unit {
    CALENDAR_NONE = 0,
    CALENDAR_DAY = 1,
    CALENDAR_WEEK = 2,
    CALENDAR_MONTH = 3,
    CALENDAR_YEAR = 4,
};

extern const char *const calendar_unit_names[5];

/* The period that stands for the unit in a limit: 1, 7, 30 or 365 days. */
uint64_t calendar_period_ns(enum calendar_unit unit);

/* This struct is part of the region format, up to calendar_bytes. */
struct calendar {
    uint64_t unit;
    char zone_name[64];
    struct zone zone;
};

static inline size_t calendar_bytes(const struct calendar *calendar)
{
    return offsetof(struct calendar, zone.transitions) + calendar->zone.count * sizeof(uint64_t);
}

/* Either may be NULL. */
bool calendars_are_equal(const struct calendar *a, const struct calendar *b);

struct calendar_window {
    uint64_t number; /* from 0 for the window that has the last day of 1969 */
    uint64_t start_ns;
    uint64_t end_ns;
};

struct calendar_window calendar_window_at(const struct calendar *calendar, uint64_t now);

/* One process's memory of the window that it last computed. Each word holds the window's number
 * and one of its ends, so threads may race in any order: equal numbers prove a pair. */
struct calendar_cache {
    const struct calendar *calendar;
    _Atomic uint64_t start, end; /* the number << 40, plus the second */
};

/* These describe the window at `now`. The cache does not change their results, so they count as
 * pure, and a check without a calendar keeps its values in registers. */
PURE uint64_t calendar_number(struct calendar_cache *cache, uint64_t now);
PURE uint64_t calendar_left_ns(struct calendar_cache *cache, uint64_t now);
PURE uint64_t calendar_length_ns(struct calendar_cache *cache, uint64_t now);

/* Writes a local time as in RFC 3339: "2027-01-01T00:00:00+01:00". */
void calendar_format(const struct calendar *calendar, uint64_t time_ns, char *out, size_t size);
