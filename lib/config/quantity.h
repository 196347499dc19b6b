/* Parsing and formatting numbers, rates and durations. */
#pragma once

#include "algorithm/algorithm.h"
#include "config/ini.h"

/* A parser for an optional key leaves its result unchanged if the entry is absent. */

/* "10/15m", "100r/m" or "10 per 15 minutes". The count saturates at UINT64_MAX. `calendar` is
 * set to the unit if the period is one week, month or year, or else to CALENDAR_NONE. */
bool entry_rate(const struct source *source, const struct entry *entry, struct limit *limit,
                enum calendar_unit *calendar);

/* "20": an in-flight limit, which has no period. */
bool entry_permits(const struct source *source, const struct entry *entry, struct limit *limit);

/* "30s" or "5 minutes", from PERIOD_MIN_NS to PERIOD_MAX_NS. */
bool entry_duration(const struct source *source, const struct entry *entry, uint64_t *ns);

/* "120" or "0.5", up to `max`. The result is in thousandths. */
bool entry_amount(const struct source *source, const struct entry *entry, uint64_t max,
                  uint64_t *milli);

/* "64", "100k" or "1.5M", from 1 to `max`. */
bool entry_count(const struct source *source, const struct entry *entry, uint64_t max,
                 uint64_t *count);

/* `value` / `scale` with no trailing zeros. `scale` is a power of ten. */
struct formatted format_decimal(uint64_t value, uint64_t scale);

/* "1 second" or "15 minutes". */
struct formatted format_duration(uint64_t ns);

/* "second" or "15 minutes", to follow "per". */
struct formatted format_period(uint64_t period_ns);

/* "1s" or "15m". */
struct formatted format_symbols(uint64_t ns);
