/* Reads lines of "ZONE UNIT SECOND...", with rising times. For each line, it prints the start and
 * end of the window that a check reports at each time. It fails if the process's zone changes. */
#include <err.h>
#include <inttypes.h>
#include <ratemap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_SECOND INT64_C(1000000000)

static void print_window(ratemap_policy *policy, int64_t second)
{
    int64_t now_ns = second * NS_PER_SECOND + NS_PER_SECOND - 1;
    ratemap_decision decision;

    if (ratemap_check_at(policy, "key", 3, 1, now_ns, &decision) != RATEMAP_OK)
        errx(EXIT_FAILURE, "the check at %" PRId64 " was not admitted", second);

    int64_t end_ns = now_ns + decision.reset_after_ns;
    if (end_ns % NS_PER_SECOND != 0 || decision.window_ns % NS_PER_SECOND != 0)
        errx(EXIT_FAILURE, "the window at %" PRId64 " has a fraction of a second", second);
    printf("%" PRId64 "-%" PRId64 " ", (end_ns - decision.window_ns) / NS_PER_SECOND,
           end_ns / NS_PER_SECOND);
}

static void print_windows(char *line)
{
    const char *zone = strsep(&line, " "), *unit = strsep(&line, " ");
    char text[256];
    ratemap_error error;

    snprintf(text, sizeof text,
             "[ratemap]\ndenial_log = off\n[policy p]\nalgorithm = fixed-window\nkeys = 1\nlimit = "
             "1000/%s\ntimezone = %s\n",
             unit, zone);

    ratemap *map = ratemap_open_text(text, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    while (line)
        print_window(ratemap_find(map, "p"), strtoll(strsep(&line, " "), NULL, 10));
    putchar('\n');
    ratemap_close(map);
}

/* The variable, the C library's cached name, and a conversion that does not read the variable. */
static void describe_own_zone(char *text, size_t size)
{
    const char *variable = getenv("TZ");
    struct tm fields;

    localtime_r(&(time_t){0}, &fields);
    snprintf(text, size, "%s %s %ld", variable ? variable : "unset", tzname[0], fields.tm_gmtoff);
}

int main(void)
{
    char before[128], after[128], *line = NULL;

    tzset();
    describe_own_zone(before, sizeof before);
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        print_windows(line);
        describe_own_zone(after, sizeof after);
        if (strcmp(before, after) != 0)
            errx(EXIT_FAILURE, "the process's zone changed from %s to %s", before, after);
    }
    free(line);
    return EXIT_SUCCESS;
}
