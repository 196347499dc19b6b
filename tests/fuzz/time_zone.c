/* Fuzzes the TZif parser. In any zone that it accepts, the windows cover all times without overlap.
 */
#include "base/calendar.h"
#include "fuzz.h"

#define CHANGES_TRIED 16

static void check_window(const struct calendar *calendar, uint64_t now)
{
    struct calendar_window window = calendar_window_at(calendar, now);
    struct calendar_window first = calendar_window_at(calendar, window.start_ns);
    struct calendar_window last = calendar_window_at(calendar, window.end_ns - 1);
    char text[32];

    REQUIRE(window.start_ns <= now && now < window.end_ns);
    REQUIRE(memcmp(&first, &window, sizeof window) == 0 &&
            memcmp(&last, &window, sizeof window) == 0);
    REQUIRE(calendar_window_at(calendar, window.end_ns).start_ns == window.end_ns);
    calendar_format(calendar, window.end_ns, text, sizeof text);
    REQUIRE(strlen(text) == strlen("2027-01-01T00:00:00+01:00"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct calendar calendar;
    const struct zone *zone = &calendar.zone;

    if (!zone_parse(&calendar.zone, (struct span){(const char *)data, size}))
        return 0;
    REQUIRE(zone_is_valid(zone));
    for (calendar.unit = CALENDAR_DAY; calendar.unit <= CALENDAR_YEAR; calendar.unit++) {
        check_window(&calendar, INT64_MAX);
        for (size_t i = 0; i < zone->count; i += i < CHANGES_TRIED ? 1 : i) {
            uint64_t change_ns = min_u64((uint64_t)zone_second(zone, i) * NS_PER_SECOND, INT64_MAX);

            check_window(&calendar, change_ns);
            check_window(&calendar, subtract_or_zero(change_ns, 1));
        }
    }
    return 0;
}
