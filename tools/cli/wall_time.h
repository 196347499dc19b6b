/* Dates and times of day, in the local time zone. */
#pragma once

#include <ratemap.h>

#include "number.h"

/* A region's clock is never stepped, so it can drift from the system's. This is what to add to one
 * of its times to get Unix time, in whole seconds. */
int64_t wall_offset_ns(const ratemap *map);

/* "2027-01-31 10:02:07". */
struct number_text format_wall_time(int64_t unix_ns);

#define PAST_TIME_RULE                                                                             \
    "must be a time like 10:00, a duration like 15m, or a date like 2027-01-31 or "                \
    "2027-01-31T10:00"

/* A time of day is the latest one that is not after `now_ns`, and a duration counts back from then.
 * A date with a time may end with Z or an offset. */
bool parse_past_time(const char *text, int64_t now_ns, int64_t *unix_ns);
