#include "support/policy_text.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>

static int period_days;
static char period_text[16];

static void choose_period(void)
{
    int today = (int)(clock_wall() / NS_PER_DAY);

    period_days = 366;
    while (today % period_days == period_days - 1)
        period_days--;
    snprintf(period_text, sizeof period_text, "%dd", period_days);
}

int endless_period_days(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, choose_period);
    return period_days;
}

const char *endless_period(void)
{
    endless_period_days();
    return period_text;
}

struct settings algorithm_settings(size_t algorithm, int count, const char *period)
{
    const struct algorithm *row = algorithms[algorithm];
    struct settings settings;
    char own[64] = "";

    if (row->takes & TAKES_QUEUE)
        snprintf(own, sizeof own, "queue = %d", count > 0 ? count - 1 : 0);
    if (row->takes & TAKES_ALIGN)
        snprintf(own, sizeof own, "align = %s", row->align);
    snprintf(settings.text, sizeof settings.text, "algorithm = %s\nlimit = %d%s%s%s\n%s\n",
             row->name, count, row->takes & TAKES_HOLD ? "\nhold = " : "/",
             isdigit(*period) ? "" : "1", period, own);
    return settings;
}

struct settings policy_text(size_t algorithm, int count, const char *period, const char *more)
{
    struct settings section;

    snprintf(section.text, sizeof section.text, "[policy p]\n%.160s%.80s",
             algorithm_settings(algorithm, count, period).text, more);
    return section;
}
