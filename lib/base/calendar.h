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
    _Atomic uint64_t start, end; /* the number << CACHED_SECOND_BITS, plus the second */
};

#define CACHED_SECOND_BITS 40

struct calendar_window calendar_cache_fill(struct calendar_cache *cache, uint64_t now);

static inline struct calendar_window calendar_cache_get(struct calendar_cache *cache, uint64_t now)
{
    uint64_t start = atomic_load_explicit(&cache->start, memory_order_relaxed);
    uint64_t end = atomic_load_explicit(&cache->end, memory_order_relaxed);
    struct calendar_window window = {start >> CACHED_SECOND_BITS,
                                     low_bits(start, CACHED_SECOND_BITS) * NS_PER_SECOND,
                                     low_bits(end, CACHED_SECOND_BITS) * NS_PER_SECOND};

    return likely(end >> CACHED_SECOND_BITS == window.number && window.start_ns <= now &&
                  now < window.end_ns)
               ? window
               : calendar_cache_fill(cache, now);
}

/* Writes a local time as in RFC 3339: "2027-01-01T00:00:00+01:00". */
void calendar_format(const struct calendar *calendar, uint64_t time_ns, char *out, size_t size);
