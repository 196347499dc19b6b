/* Numbers, rates and their units, as a policy file writes them. */
#pragma once

#include "algorithm/algorithm.h"
#include "config/ini.h"

/* Each leaves its result alone if the entry is absent. */

/* "10/15m", "100r/m" or "10 per 15 minutes". A count too large to store is UINT64_MAX. */
bool entry_rate(const struct source *source, const struct entry *entry, struct limit *limit);

/* "20": a limit with no period. */
bool entry_permits(const struct source *source, const struct entry *entry, struct limit *limit);

/* "30s" or "5 minutes", within the range of a period. */
bool entry_duration(const struct source *source, const struct entry *entry, uint64_t *ns);

/* "120" or "0.5", in thousandths; up to `most` whole ones. */
bool entry_amount(const struct source *source, const struct entry *entry, uint64_t most,
                  uint64_t *milli);

/* "64", "100k" or "1.5M"; from 1 to `most`. */
bool entry_count(const struct source *source, const struct entry *entry, uint64_t most,
                 uint64_t *count);

/* `value` ÷ `scale`, a power of ten, with no trailing zeros. */
struct formatted format_decimal(uint64_t value, uint64_t scale);

/* "1 second" or "15 minutes". */
struct formatted format_duration(uint64_t ns);

/* "second" or "15 minutes", to follow "per". */
struct formatted format_period(uint64_t period_ns);
