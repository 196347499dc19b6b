/* Steps the wall clock forward and back. It wraps clock_gettime to do so, because a test must not
 * set the host's clock. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/link_wrap.h"
#include "support/standalone.h"

static time_t step_seconds;

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
    int result = real_clock_gettime(clock, time);

    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI)
        time->tv_sec += step_seconds;
    return result;
}

static int64_t reset_header(const ratemap_decision *decision)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    for (size_t i = ratemap_headers(decision, headers, COUNT_OF(headers)); i-- > 0;) {
        if (strcmp(headers[i].name, "X-RateLimit-Reset") == 0)
            return strtoll(headers[i].value, NULL, 10);
    }
    return 0;
}

static bool is_near(int64_t a_ns, int64_t b_ns)
{
    return llabs(a_ns - b_ns) < SECONDS(600);
}

static void require_unmoved(ratemap *map, int64_t began_ns, const ratemap_decision *before)
{
    REQUIRE(ratemap_now(map) >= began_ns && is_near(ratemap_now(map), began_ns));
    FOR_ALGORITHMS (algorithm) {
        ratemap_decision now;

        REQUIRE(ratemap_check(ratemap_policy_at(map, algorithm), "key", 3, 1, &now) ==
                RATEMAP_DENIED);
        REQUIRE(now.reset_after_ns <= before[algorithm].reset_after_ns);
        REQUIRE(is_near(now.reset_after_ns, before[algorithm].reset_after_ns));

        /* Clients compare this header with the wall clock, so it must follow the step. */
        REQUIRE(is_near(SECONDS(reset_header(&now)), (int64_t)clock_wall() + now.reset_after_ns));
    }
    must_verify(map);
}

static char path[64];

static void remove_region(void)
{
    unlink(path);
}

int main(void)
{
    static const time_t steps_days[] = {1, 3000, -1, -3000};
    const char *period = endless_period();
    ratemap_decision before[KEY_ALGORITHMS];

    snprintf(path, sizeof path, "/dev/shm/ratemap-wall-clock-%d", getpid());
    atexit(remove_region);

    ratemap *map = must_open(every_algorithm(path, 1, period, 1).text);
    int64_t began_ns = ratemap_now(map);
    FOR_ALGORITHMS (i)
        REQUIRE(ratemap_check(ratemap_policy_at(map, i), "key", 3, 1, &before[i]) == RATEMAP_OK);

    for (size_t i = 0; i < COUNT_OF(steps_days); i++) {
        step_seconds = steps_days[i] * 86400;
        REQUIRE(is_near((int64_t)clock_wall(), began_ns + SECONDS(step_seconds)));
        require_unmoved(map, began_ns, before);

        /* The step must not affect a process that starts later and migrates every table. */
        ratemap *later = must_open(every_algorithm(path, 1, period, 2 + (int)i).text);
        require_unmoved(later, began_ns, before);
        ratemap_close(later);
    }
    ratemap_close(map);
    return EXIT_SUCCESS;
}
