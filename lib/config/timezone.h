/* A policy's calendar: the unit of its limit, and its `timezone`. */
#pragma once

#include "base/calendar.h"
#include "config/ini.h"

/* Reads the zone from the system's tzdata, or uses UTC if the entry is absent. The caller frees
 * `calendar`, even after a failure. */
bool entry_calendar(const struct source *source, const struct entry *zone, enum calendar_unit unit,
                    const struct calendar **calendar);

/* Whether the parser could have produced it. This guards against a damaged catalog. */
bool calendar_is_valid(const struct calendar *calendar);
