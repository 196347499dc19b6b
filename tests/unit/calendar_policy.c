/* Policies whose windows follow the calendar. tests/time_zones compares every zone with Python. */
#include <stdlib.h>
#include <time.h>

#include "support/criterion_helpers.h"
#include "support/records.h"

SUITE(calendar_policy);

#define HOURS(count) SECONDS((count)*3600)
#define BERLIN       "\ntimezone = Europe/Berlin"

static int64_t utc(int year, int month, int day, int hour)
{
    return SECONDS(timegm(&(struct tm){
        .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day, .tm_hour = hour}));
}

/* The window that contains `start_ns` must begin there, and must end at `end_ns`. */
static void expect_window(const char *settings, int64_t start_ns, int64_t end_ns)
{
    ratemap_policy *policy = open_policy("%s", settings);

    cr_expect(check_at(policy, "key", 5, start_ns - 1).allowed, "%s", settings);
    cr_expect(check_at(policy, "key", 5, start_ns).allowed, "%s", settings);

    ratemap_decision last = check_at(policy, "key", 1, end_ns - 1);
    cr_expect_eq(last.retry_after_ns, 1, "%s", settings);
    cr_expect_eq(last.window_ns, end_ns - start_ns, "%s", settings);
    cr_expect(check_at(policy, "key", 5, end_ns).allowed, "%s", settings);
}

Test(calendar_policy, windows_start_on_monday_the_first_of_the_month_or_new_year)
{
    expect_window("limit = 5/week", utc(2026, 12, 28, 0), utc(2027, 1, 4, 0));
    expect_window("limit = 5/month", utc(2028, 2, 1, 0), utc(2028, 3, 1, 0));
    expect_window("limit = 5/year", utc(2028, 1, 1, 0), utc(2029, 1, 1, 0));
    expect_window("limit = 5/month" BERLIN, utc(2027, 2, 28, 23), utc(2027, 3, 31, 22));
}

Test(calendar_policy, a_day_has_23_or_25_hours_when_daylight_saving_changes)
{
    const char *day = "algorithm = fixed-window\nlimit = 5/d" BERLIN;

    expect_window(day, utc(2027, 3, 27, 23), utc(2027, 3, 27, 23) + HOURS(23));
    expect_window(day, utc(2027, 10, 30, 22), utc(2027, 10, 30, 22) + HOURS(25));
}

Test(calendar_policy, another_algorithm_takes_a_week_as_seven_days)
{
    ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 1/week");

    check_at(policy, "key", 1, utc(2027, 1, 2, 5));
    cr_expect_eq(check_at(policy, "key", 1, utc(2027, 1, 2, 5)).retry_after_ns, DAYS(7));
}

Test(calendar_policy, usage_survives_a_change_of_limit_or_zone)
{
    ratemap_policy *policy = open_policy("limit = 5/month");
    int64_t now = utc(2027, 5, 15, 0);

    check_at(policy, "key", 3, now);
    apply_policy(policy, "limit = 9/month" BERLIN);
    cr_expect_eq(remaining_at(policy, now), 6);
    cr_expect_eq(remaining_at(policy, utc(2027, 5, 31, 22) - 1), 6);
    cr_expect_eq(remaining_at(policy, utc(2027, 5, 31, 22)), 9);
}

Test(calendar_policy, an_override_keeps_the_calendar_and_credit_ends_with_the_month)
{
    ratemap_policy *policy = open_policy("limit = 5/month" BERLIN);
    int64_t end = utc(2027, 5, 31, 22);

    check_at(policy, "key", 3, utc(2027, 5, 15, 0));
    override(policy, "key", "50/month");
    grant(policy, "key", 1000);
    cr_expect_eq(remaining_at(policy, end - 1), 1047);
    cr_expect_eq(remaining_at(policy, end), 50);
}

Test(calendar_policy, the_processs_own_zone_is_neither_used_nor_changed)
{
    setenv("TZ", "Asia/Tokyo", 1);
    tzset();
    expect_window("limit = 5/year" BERLIN, utc(2026, 12, 31, 23), utc(2027, 12, 31, 23));
    cr_expect_str_eq(getenv("TZ"), "Asia/Tokyo");
    cr_expect_str_eq(tzname[0], "JST");
}

Test(calendar_policy, the_description_has_the_next_reset_as_a_local_date)
{
    ratemap_policy_info info = {.size = sizeof info};

    cr_assert_eq(ratemap_policy_describe(open_policy("limit = 5/year" BERLIN), &info), RATEMAP_OK);
    cr_expect_str_eq(info.calendar, "year");
    cr_expect_str_eq(info.timezone, "Europe/Berlin");
    cr_expect_str_eq(info.next_reset + 4, "-01-01T00:00:00+01:00");
}
