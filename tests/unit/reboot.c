/* A region on disk across a reboot, which is simulated by overwriting its boot id and clock
 * offset. */
#include <stdlib.h>

#include "handle/map.h"
#include "support/named_region.h"

SUITE(reboot);

static void reboot(const char *path, uint64_t clock_offset)
{
    overwrite(path, offsetof(struct region_header, boot_id), "another boot", 12);
    overwrite(path, offsetof(struct region_header, clock_offset), &clock_offset, 8);
}

/* Makes it look as if the wall clock was `ns` ahead when the region was created. */
static void shift_time(const char *path, int64_t ns)
{
    uint64_t offset = clock_wall() + (uint64_t)ns - host_clock();
    overwrite(path, offsetof(struct region_header, clock_offset), &offset, 8);
}

static struct text region_of(const char *path, size_t algorithm)
{
    return region_text(path, policy_text(algorithm, 1, endless_period(), "keys = 1").text);
}

Test(reboot, time_follows_the_wall_clock_and_counts_are_kept)
{
    const char *path = exhausted_region();

    reboot(path, 0);
    ratemap *map = open_text("%s", region_text(path, POLICY).text);
    cr_expect_lt(llabs(ratemap_now(map) - (int64_t)clock_wall()), SECONDS(60));
    cr_expect_eq(open_and_check(region_text(path, POLICY).text), RATEMAP_DENIED);
    cr_expect_eq(stats_of(ratemap_find(map, "p")).allowed, 3);
}

/* A shift by whole periods keeps the time away from the end of a clock-aligned window. */
static int64_t periods(int count)
{
    return DAYS(count * endless_period_days());
}

static void use_at(const char *path, size_t algorithm, int64_t shift_ns)
{
    struct text text = region_of(path, algorithm);

    ratemap_close(ratemap_open_text(text.text, NULL));
    shift_time(path, shift_ns);
    cr_expect_eq(open_and_check(text.text), RATEMAP_OK);
    cr_expect_eq(open_and_check(text.text), RATEMAP_DENIED);
}

Test(reboot, downtime_counts_as_elapsed_time)
{
    FOR_ALGORITHMS (algorithm) {
        const char *path = scratch_numbered(algorithm);

        use_at(path, algorithm, -periods(3));
        reboot(path, 0);
        cr_expect_eq(open_and_check(region_of(path, algorithm).text), RATEMAP_OK);
    }
}

Test(reboot, a_wall_clock_that_is_behind_at_boot_does_not_turn_time_back)
{
    FOR_ALGORITHMS (algorithm) {
        const char *path = scratch_numbered(algorithm);
        ratemap_decision decision;

        use_at(path, algorithm, periods(10));
        reboot(path, 0);
        ratemap *map = open_text("%s", region_of(path, algorithm).text);
        cr_expect_lt(llabs(ratemap_now(map) - (int64_t)clock_wall() - periods(10)), SECONDS(60));
        cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, &decision), RATEMAP_DENIED);
        cr_expect_leq(decision.retry_after_ns, periods(1) + DAYS(1));
    }
}
