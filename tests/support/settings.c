#include "support/settings.h"

#include <ctype.h>
#include <stdio.h>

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
