#include "base/zone.h"

#include "base/civil.h"

#define HOUR             INT64_C(3600)
#define HEADER_BYTES     44
#define LOCAL_TYPE_BYTES 6
#define RULE_HOURS_MAX   167

size_t zone_find(const struct zone *zone, int64_t second)
{
    size_t low = 0, high = zone->count;

    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(zone_second(zone, middle) <= second ? &low : &high) = middle;
    }
    return low;
}

/* A transition replaces those that are not earlier, and one before 1970 sets the first offset. */
static bool add_transition(struct zone *zone, int64_t second, int64_t offset)
{
    if (offset < -ZONE_OFFSET_MAX || offset > ZONE_OFFSET_MAX)
        return false;
    if (second >= ZONE_END_SECOND)
        return true;

    second = second > 0 ? second : 0;
    while (zone->count > 0 && zone_second(zone, zone->count - 1) >= second)
        zone->count--;
    if (zone->count > 0 && zone_offset(zone, zone->count - 1) == offset)
        return true;
    if (zone->count == ZONE_TRANSITIONS_MAX)
        return false;
    zone->transitions[zone->count++] = (uint64_t)second << 20 | (uint64_t)(offset + 0x80000);
    return true;
}

void zone_set_utc(struct zone *zone)
{
    zone->count = 0;
    add_transition(zone, 0, 0);
}

bool zone_is_valid(const struct zone *zone)
{
    if (zone->count == 0 || zone->count > ZONE_TRANSITIONS_MAX || zone_second(zone, 0) != 0)
        return false;
    for (size_t i = 0; i < zone->count; i++) {
        if (zone_second(zone, i) >= zone_second(zone, i + 1) ||
            zone_second(zone, i) >= ZONE_END_SECOND || zone_offset(zone, i) < -ZONE_OFFSET_MAX ||
            zone_offset(zone, i) > ZONE_OFFSET_MAX)
            return false;
    }
    return true;
}

/* ---- The footer: a rule for all later years, such as "CET-1CEST,M3.5.0,M10.5.0/3" ---- */

static bool take_byte(struct span *text, char byte)
{
    if (text->length == 0 || text->start[0] != byte)
        return false;
    *text = span_tail(*text, 1);
    return true;
}

static bool take_number(struct span *text, uint64_t least, uint64_t most, int64_t *number)
{
    size_t length = 0;
    uint64_t value;

    while (length < text->length && text->start[length] >= '0' && text->start[length] <= '9')
        length++;
    if (!span_read_number(span_head(*text, length), most, &value) || value < least)
        return false;
    *text = span_tail(*text, length);
    *number = (int64_t)value;
    return true;
}

/* "CET" or "<+03>" */
static bool take_abbreviation(struct span *text)
{
    size_t length = 0;

    if (take_byte(text, '<'))
        return span_cut(text, '>').length > 0;
    while (length < text->length && text->start[length] >= 'A')
        length++;
    *text = span_tail(*text, length);
    return length > 0;
}

/* "-1", "2:45" or "+0:44:30" */
static bool take_time(struct span *text, int64_t *seconds)
{
    bool is_negative = !take_byte(text, '+') && take_byte(text, '-');
    int64_t hours, minutes = 0, rest = 0;

    if (!take_number(text, 0, RULE_HOURS_MAX, &hours) ||
        (take_byte(text, ':') && !take_number(text, 0, 59, &minutes)) ||
        (take_byte(text, ':') && !take_number(text, 0, 59, &rest)))
        return false;
    *seconds = (hours * HOUR + minutes * 60 + rest) * (is_negative ? -1 : 1);
    return true;
}

/* The local time of a change in every year. */
struct yearly_time {
    enum { BY_WEEKDAY, BY_DAY, BY_DAY_WITHOUT_LEAP_DAY } kind;
    int64_t month, week, day; /* week 5 is the last */
    int64_t second;
};

/* ",M3.5.0/3", ",J60" or ",59" */
static bool take_yearly_time(struct span *text, struct yearly_time *time)
{
    bool ok = take_byte(text, ',');

    *time = (struct yearly_time){BY_DAY, .second = 2 * HOUR};
    if (take_byte(text, 'M')) {
        time->kind = BY_WEEKDAY;
        ok = ok && take_number(text, 1, 12, &time->month) && take_byte(text, '.') &&
             take_number(text, 1, 5, &time->week) && take_byte(text, '.') &&
             take_number(text, 0, 6, &time->day);
    } else if (take_byte(text, 'J')) {
        time->kind = BY_DAY_WITHOUT_LEAP_DAY;
        ok = ok && take_number(text, 1, 365, &time->day);
    } else {
        ok = ok && take_number(text, 0, 365, &time->day);
    }
    return ok && (!take_byte(text, '/') || take_time(text, &time->second));
}

static int64_t local_second_in(int64_t year, struct yearly_time time)
{
    int64_t january = (year - 1970) * 12, day = first_day_of_month(january) + time.day;

    if (time.kind == BY_DAY_WITHOUT_LEAP_DAY)
        day -= !(is_leap_year(year) && time.day >= 60);
    if (time.kind == BY_WEEKDAY) {
        day = first_day_of_month(january + time.month - 1);
        day += (time.day - weekday_of(day) + 7) % 7 + 7 * (time.week - 1);
        day -= day >= first_day_of_month(january + time.month) ? 7 : 0;
    }
    return day * SECONDS_PER_DAY + time.second;
}

/* Adds the rule's transitions after the second `last`. A rule counts its offsets westwards. */
static bool add_rule(struct zone *zone, struct span rule, int64_t last)
{
    struct yearly_time start, end;
    int64_t standard, summer;

    if (rule.length == 0)
        return true;
    if (!take_abbreviation(&rule) || !take_time(&rule, &standard))
        return false;
    if (rule.length == 0)
        return last > 0 || add_transition(zone, 0, -standard);

    summer = standard - HOUR;
    if (!take_abbreviation(&rule) || rule.length == 0 ||
        (rule.start[0] != ',' && !take_time(&rule, &summer)) || !take_yearly_time(&rule, &start) ||
        !take_yearly_time(&rule, &end) || rule.length > 0)
        return false;

    for (int64_t year = 1969; year <= 2263; year++) {
        int64_t seconds[] = {local_second_in(year, start) + standard,
                             local_second_in(year, end) + summer};
        bool ends_first = seconds[1] < seconds[0];

        for (int i = 0; i < 2; i++) {
            bool is_end = i != ends_first;
            if (seconds[is_end] > last &&
                !add_transition(zone, seconds[is_end], is_end ? -standard : -summer))
                return false;
        }
    }
    return true;
}

/* ---- The file: a header and data with 32-bit times, the same with 64-bit times, a footer ---- */

static uint64_t big_endian(const char *bytes, size_t length)
{
    uint64_t value = 0;

    for (size_t i = 0; i < length; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

struct block {
    uint64_t leap_count, time_count, type_count;
    const char *times, *type_of_time, *types;
};

static bool take_block(struct span *file, size_t time_bytes, struct block *block)
{
    const char *header = file->start;

    if (file->length < HEADER_BYTES || memcmp(header, "TZif", 4) != 0 || header[4] < '2')
        return false;
    block->leap_count = big_endian(header + 28, 4);
    block->time_count = big_endian(header + 32, 4);
    block->type_count = big_endian(header + 36, 4);

    uint64_t bytes = HEADER_BYTES + block->time_count * (time_bytes + 1) +
                     block->type_count * LOCAL_TYPE_BYTES + block->leap_count * (time_bytes + 4) +
                     big_endian(header + 20, 4) + big_endian(header + 24, 4) +
                     big_endian(header + 40, 4);
    if (bytes > file->length)
        return false;

    block->times = header + HEADER_BYTES;
    block->type_of_time = block->times + block->time_count * time_bytes;
    block->types = block->type_of_time + block->time_count;
    *file = span_tail(*file, bytes);
    return true;
}

static bool add_listed(struct zone *zone, const struct block *block, int64_t second, size_t type)
{
    return type < block->type_count &&
           add_transition(zone, second,
                          (int32_t)big_endian(block->types + type * LOCAL_TYPE_BYTES, 4));
}

bool zone_parse(struct zone *zone, struct span file)
{
    struct block block;
    int64_t last = INT64_MIN;

    zone->count = 0;
    if (!take_block(&file, 4, &block) || !take_block(&file, 8, &block) || block.leap_count > 0 ||
        !add_listed(zone, &block, 0, 0))
        return false;

    for (size_t i = 0; i < block.time_count; i++) {
        last = (int64_t)big_endian(block.times + 8 * i, 8);
        if (!add_listed(zone, &block, last, (unsigned char)block.type_of_time[i]))
            return false;
    }
    return take_byte(&file, '\n') && span_find(file, '\n') < file.length &&
           add_rule(zone, span_cut(&file, '\n'), last);
}
