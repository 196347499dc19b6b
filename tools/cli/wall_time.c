#include "wall_time.h"

#include <string.h>
#include <time.h>

#include "text_of.h"

int64_t wall_offset_ns(const ratemap *map)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);

    int64_t offset_ns = wall.tv_sec * NS_PER_SECOND + wall.tv_nsec - ratemap_now(map);
    return offset_ns / NS_PER_SECOND * NS_PER_SECOND;
}

struct number_text format_wall_time(int64_t unix_ns)
{
    struct number_text number = {""};
    time_t seconds = unix_ns / NS_PER_SECOND;
    struct tm local;

    if (localtime_r(&seconds, &local))
        strftime(number.text, sizeof number.text, "%Y-%m-%d %H:%M:%S", &local);
    return number;
}

/* Returns the rest of the text, or NULL. */
static const char *read_time_of_day(const char *text, struct tm *time)
{
    const char *rest = strptime(text, "%H:%M", time);

    return rest && *rest == ':' ? strptime(rest, ":%S", time) : rest;
}

/* musl's strptime has no %z. */
static bool read_utc_offset(const char *text, int *seconds)
{
    struct tm offset = {0};
    const char *rest = *text == '+' || *text == '-' ? strptime(text + 1, "%H:%M", &offset) : NULL;

    *seconds = (*text == '-' ? -60 : 60) * (offset.tm_hour * 60 + offset.tm_min);
    return strcmp(text, "Z") == 0 || (rest && !*rest);
}

static time_t local_seconds(struct tm time)
{
    time.tm_isdst = -1;
    return mktime(&time);
}

static bool parse_date(const char *text, time_t *seconds)
{
    struct tm time = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &time);
    struct tm normalized = time;
    int offset = 0;

    timegm(&normalized);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = read_time_of_day(rest + 1, &time);
    if (!rest || normalized.tm_mday != time.tm_mday || time.tm_year < 70 ||
        (*rest && !read_utc_offset(rest, &offset)))
        return false;
    *seconds = *rest ? timegm(&time) - offset : local_seconds(time);
    return true;
}

static bool parse_time_of_day(const char *text, time_t now, time_t *seconds)
{
    struct tm time = {0};

    localtime_r(&now, &time);
    time.tm_sec = 0;

    const char *rest = read_time_of_day(text, &time);
    if (local_seconds(time) > now)
        time.tm_mday--;
    *seconds = local_seconds(time);
    return rest && !*rest;
}

bool parse_past_time(const char *text, int64_t now_ns, int64_t *unix_ns)
{
    int64_t duration_ns;
    time_t seconds;

    if (parse_date(text, &seconds) || parse_time_of_day(text, now_ns / NS_PER_SECOND, &seconds))
        return !__builtin_mul_overflow(seconds, NS_PER_SECOND, unix_ns);
    if (!ratemap_parse_duration(text_of(text), &duration_ns, NULL))
        return false;
    *unix_ns = now_ns - duration_ns;
    return true;
}
