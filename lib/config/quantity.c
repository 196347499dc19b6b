#include "config/quantity.h"

#include <inttypes.h>
#include <stdio.h>

#define BILLION (THOUSAND * MILLION)

#define RATE_SEPARATORS ",;|&+"
#define ONE_LIMIT_RULE  "write one limit per policy, and apply the policies together"

/* Longest unit first. Output uses the first name. On input, either name may end in "s". */
static const struct time_unit {
    uint64_t ns;
    const char *symbol;
    const char *names[2];
} time_units[] = {
    {NS_PER_DAY, "d", {"day", "day"}},          {NS_PER_HOUR, "h", {"hour", "hr"}},
    {NS_PER_MINUTE, "m", {"minute", "min"}},    {NS_PER_SECOND, "s", {"second", "sec"}},
    {NS_PER_MS, "ms", {"millisecond", "msec"}},
};

/* Only a limit's period can be one of these, but any duration can be in weeks. */
static const struct time_unit calendar_units[] = {
    [CALENDAR_WEEK] = {7 * NS_PER_DAY, "w", {"week", "wk"}},
    [CALENDAR_MONTH] = {30 * NS_PER_DAY, "mo", {"month", "month"}},
    [CALENDAR_YEAR] = {365 * NS_PER_DAY, "y", {"year", "yr"}},
};

struct decimal {
    uint64_t whole; /* saturates at 10^18, far above any limit */
    uint64_t billionths;
    bool has_more_places;
};

static bool take_digit(struct span *text, uint64_t *digit)
{
    if (text->length == 0 || text->start[0] < '0' || text->start[0] > '9')
        return false;
    *digit = (uint64_t)(text->start[0] - '0');
    *text = span_tail(*text, 1);
    return true;
}

/* Consumes a number, and any space after it, from the front of `text`. */
static bool take_decimal(struct span *text, struct decimal *number)
{
    struct decimal read = {0};
    struct span rest = *text;
    uint64_t digit, digits = 0;

    for (; take_digit(&rest, &digit); digits++)
        read.whole = min_u64(read.whole * 10 + digit, BILLION * BILLION);
    if (rest.length > 0 && rest.start[0] == '.') {
        rest = span_tail(rest, 1);
        for (uint64_t place = BILLION / 10; take_digit(&rest, &digit); place /= 10, digits++) {
            read.billionths += digit * place;
            read.has_more_places |= place == 0 && digit != 0;
        }
    }
    if (digits == 0)
        return false;
    *number = read;
    *text = span_trim(rest);
    return true;
}

/* The product saturates. Returns false if it is not an integer. */
static bool decimal_times(struct decimal number, uint64_t scale, uint64_t *product)
{
    uint128 fraction = (uint128)number.billionths * scale;
    uint128 total = (uint128)number.whole * scale + fraction / BILLION;

    *product = total > UINT64_MAX ? UINT64_MAX : (uint64_t)total;
    return !number.has_more_places && fraction % BILLION == 0;
}

static bool is_unit_name(struct span text, const char *singular)
{
    return span_take(&text, singular) && (text.length == 0 || span_is(text, "s"));
}

static const struct time_unit *find_unit_in(const struct time_unit *unit,
                                            const struct time_unit *end, struct span text)
{
    for (; unit < end; unit++) {
        if (span_is(text, unit->symbol) || is_unit_name(text, unit->names[0]) ||
            is_unit_name(text, unit->names[1]))
            return unit;
    }
    return NULL;
}

static enum calendar_unit find_calendar_unit(struct span text)
{
    const struct time_unit *unit = find_unit_in(calendar_units + CALENDAR_WEEK,
                                                calendar_units + COUNT_OF(calendar_units), text);

    return unit ? (enum calendar_unit)(unit - calendar_units) : CALENDAR_NONE;
}

static const struct time_unit *find_time_unit(struct span text)
{
    enum calendar_unit calendar = find_calendar_unit(text);

    return calendar ? &calendar_units[calendar]
                    : find_unit_in(time_units, time_units + COUNT_OF(time_units), text);
}

/* The number at the front of `text`, as it is written. It is empty if there is none. */
static struct span leading_number(struct span text)
{
    struct span rest = text;

    take_decimal(&rest, &(struct decimal){0});
    return span_trim(span_head(text, (size_t)(rest.start - text.start)));
}

/* Consumes "10/", "10r/" or "10 requests per". */
static bool take_count_per(struct span *text, struct decimal *count)
{
    if (!take_decimal(text, count))
        return false;
    if (!span_take(text, "requests") && !span_take(text, "request"))
        span_take(text, "r");
    return span_take(text, "/") || span_take(text, "per");
}

/* Consumes what a person would read as one limit. */
static bool take_rate(struct span *text)
{
    struct decimal number;

    if (!take_count_per(text, &number))
        return false;
    take_decimal(text, &number);
    return find_time_unit(span_word(text, RATE_SEPARATORS));
}

/* How many limits the text lists, as in "500/day, 20/hour". It is 0 if there is anything else. */
static size_t count_rates(struct span text)
{
    for (size_t count = 0;; count++) {
        struct span rest = text, word = span_word(&rest, RATE_SEPARATORS);
        if (word.length == 0)
            return count;
        text = span_tail(text, (size_t)(word.start - text.start));
        span_take(&text, "and");
        if (!take_rate(&text))
            return 0;
    }
}

static void warn_about_rate_in_comment(const struct source *source, const struct entry *entry)
{
    struct span comment = span_trim(entry_comment(source, entry));

    if (count_rates(comment) > 0)
        warn_at(source, entry->line, "%s is a comment, so it limits nothing; " ONE_LIMIT_RULE,
                format_quoted(comment).text);
}

/* Much of the world writes a thousand as 1.000, and a decimal fraction needs no final zero. */
static void warn_about_thousands(const struct source *source, const struct entry *entry)
{
    struct span digits = leading_number(entry->value);
    size_t point = span_find(digits, '.');
    struct decimal number = {0};

    if (point <= 3 && digits.length == point + 4 && digits.start[point + 3] == '0' &&
        take_decimal(&digits, &number) && number.whole > 0)
        warn_entry(source, entry,
                   "has a decimal point, so the number is %s; write thousands without a separator",
                   format_decimal(number.whole * BILLION + number.billionths, BILLION).text);
}

/* `calendar` is set to the unit if the period is one week, month or year. It is NULL for a
 * duration. */
static bool read_period(const struct source *source, const struct entry *entry, struct span text,
                        uint64_t *period_ns, enum calendar_unit *calendar)
{
    struct decimal multiple = {.whole = 1};
    take_decimal(&text, &multiple);

    if (text.length == 0) {
        /* The value holds only digits and words such as "per", so it cannot be a password. */
        struct span stem = entry->value.length <= 24 ? entry->value : span_of("N");
        int length = (int)stem.length;
        return fail_entry(source, entry, "has no unit; write %.*ss, %.*sm or %.*sh", length,
                          stem.start, length, stem.start, length, stem.start);
    }

    const struct time_unit *unit = find_time_unit(text);
    if (!unit)
        return fail_entry(source, entry, "has the unknown unit %s; write ms, s, m, h%s",
                          format_quoted(text).text,
                          calendar ? ", d, week, month or year" : " or d");
    if (!decimal_times(multiple, unit->ns, period_ns))
        return fail_entry(source, entry, "has a period finer than a nanosecond; round it");
    if (calendar)
        *calendar = *period_ns == unit->ns ? find_calendar_unit(text) : CALENDAR_NONE;
    if (find_calendar_unit(text) >= CALENDAR_MONTH && !(calendar && *calendar))
        return fail_entry(source, entry, "is in %ss, whose lengths vary; write days, like %s",
                          unit->names[0], unit->ns > 30 * NS_PER_DAY ? "365d" : "90d");
    if (*period_ns < PERIOD_MIN_NS || *period_ns > PERIOD_MAX_NS)
        return fail_entry(source, entry, "has a period out of range; use 1ms to 366d");
    if (text.length == 1 && text.start[0] == 'M')
        warn_entry(source, entry, "is in minutes, not months; write m for minutes, or %s",
                   calendar ? "N/month" : "30d for a month");
    return true;
}

/* Other limiters write 500/h as "500-H" or "500 hour". */
static bool fail_not_a_rate(const struct source *source, const struct entry *entry)
{
    struct span count = leading_number(entry->value), rest = span_tail(entry->value, count.length);
    const struct time_unit *unit = find_time_unit(span_word(&rest, "-_:\\"));

    if (unit && rest.length == 0 && count.length <= 24)
        return fail_entry(source, entry, "is not N/PERIOD; write %.*s/%s for that many per %s",
                          (int)count.length, count.start, unit->symbol, unit->names[0]);
    return fail_entry(source, entry, "is not N/PERIOD; write it like 1000/s, 0.5/s or 10/15m");
}

bool entry_rate(const struct source *source, const struct entry *entry, struct limit *limit,
                enum calendar_unit *calendar)
{
    struct span text = entry->value;
    struct decimal count;

    if (leading_number(text).length == 0)
        return fail_entry(source, entry, "must start with a number, 0 or more, as in 10/15m");
    if (count_rates(text) > 1)
        return fail_entry(source, entry, "has more than one limit; " ONE_LIMIT_RULE);
    if (!take_count_per(&text, &count))
        return fail_not_a_rate(source, entry);
    if (!decimal_times(count, MILLION, &limit->count_micro))
        return fail_entry(source, entry, "has more than 6 decimal places; use a longer period");
    warn_about_thousands(source, entry);
    warn_about_rate_in_comment(source, entry);
    return read_period(source, entry, text, &limit->period_ns, calendar);
}

bool entry_duration(const struct source *source, const struct entry *entry, uint64_t *ns)
{
    struct span text = entry->value;
    struct decimal number;

    if (entry->line == 0)
        return true;
    if (!take_decimal(&text, &number))
        return fail_entry(source, entry, "must start with a number, as in 30s or 5m");
    return read_period(source, entry, entry->value, ns, NULL);
}

bool entry_permits(const struct source *source, const struct entry *entry, struct limit *limit)
{
    struct span text = entry->value;
    struct decimal count;

    warn_about_thousands(source, entry);
    if (take_decimal(&text, &count) && text.length == 0 && count.billionths == 0 &&
        decimal_times(count, MILLION, &limit->count_micro))
        return true;
    return fail_entry(source, entry,
                      "must be a plain whole number of permits, like 20; `hold` sets the time");
}

bool entry_amount(const struct source *source, const struct entry *entry, uint64_t max,
                  uint64_t *milli)
{
    struct span text = entry->value;
    struct decimal number;

    if (entry->line == 0)
        return true;
    if (!take_decimal(&text, &number) || text.length > 0)
        return fail_entry(source, entry, "is not a plain number; write it like 120 or 2.5");
    if (!decimal_times(number, THOUSAND, milli))
        return fail_entry(source, entry, "has more than 3 decimal places; round it to thousandths");
    if (*milli > max * THOUSAND)
        return fail_entry(source, entry, "is too large; the maximum is %" PRIu64, max);
    warn_about_thousands(source, entry);
    return true;
}

static uint64_t take_multiplier(struct span *text)
{
    if (span_take(text, "k"))
        return THOUSAND;
    return span_take(text, "m") ? MILLION : 1;
}

bool entry_count(const struct source *source, const struct entry *entry, uint64_t max,
                 uint64_t *count)
{
    struct span text = entry->value;
    struct decimal number;

    if (entry->line == 0)
        return true;
    if (leading_number(text).length == text.length)
        warn_about_thousands(source, entry);
    if (take_decimal(&text, &number) && decimal_times(number, take_multiplier(&text), count) &&
        text.length == 0 && *count >= 1 && *count <= max)
        return true;
    return fail_entry(source, entry, "must be a whole number from 1 to %" PRIu64 "%s", max,
                      max > MILLION ? ", such as 5000, 100k or 10M" : "");
}

struct formatted format_decimal(uint64_t value, uint64_t scale)
{
    struct formatted out;
    int used = snprintf(out.text, sizeof out.text, "%" PRIu64 "%s", value / scale,
                        value % scale ? "." : "");

    for (value %= scale; value > 0; value %= scale) {
        value *= 10;
        out.text[used++] = (char)('0' + value / scale);
    }
    out.text[used] = '\0';
    return out;
}

static const struct time_unit *time_unit_for(uint64_t ns)
{
    const struct time_unit *unit = time_units;

    while (unit->ns > NS_PER_MS && ns % unit->ns != 0)
        unit++;
    return unit;
}

struct formatted format_duration(uint64_t ns)
{
    const struct time_unit *unit = time_unit_for(ns);
    struct formatted out;

    snprintf(out.text, sizeof out.text, "%.40s %s%s", format_decimal(ns, unit->ns).text,
             unit->names[0], ns == unit->ns ? "" : "s");
    return out;
}

struct formatted format_period(uint64_t period_ns)
{
    const struct time_unit *unit = time_unit_for(period_ns);
    struct formatted out = format_duration(period_ns);

    if (period_ns == unit->ns)
        snprintf(out.text, sizeof out.text, "%s", unit->names[0]);
    return out;
}

struct formatted format_symbols(uint64_t ns)
{
    const struct time_unit *unit = time_unit_for(ns);
    struct formatted out;

    snprintf(out.text, sizeof out.text, "%.40s%s", format_decimal(ns, unit->ns).text, unit->symbol);
    return out;
}
