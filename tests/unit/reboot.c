/* A region on disk. A reboot is played by giving it another boot's id and clock offset. */
#include <stdlib.h>

#include "handle/map.h"
#include "support/named_region.h"

SUITE(reboot);

static void reboot(const char *path, uint64_t clock_offset)
{
    overwrite(path, offsetof(struct region_header, boot_id), "another boot", 12);
    overwrite(path, offsetof(struct region_header, clock_offset), &clock_offset, 8);
}

/* As if the wall clock had been this far ahead when the region was made. */
static void shift_time(const char *path, int64_t ns)
{
    uint64_t offset = clock_wall() + (uint64_t)ns - host_clock();
    overwrite(path, offsetof(struct region_header, clock_offset), &offset, 8);
}

static struct text region_of(const char *path, size_t algorithm)
{
    return named(path, policy_text(algorithm, 1, "366d", "keys = 1").text);
}

Test(reboot, time_follows_the_wall_clock_and_the_counts_stay)
{
    const char *path = used_up_region();

    reboot(path, 0);
    ratemap *map = open_text("%s", named(path, POLICY).text);
    cr_expect_lt(llabs(ratemap_now(map) - (int64_t)clock_wall()), SECONDS(60));
    cr_expect_eq(visit(named(path, POLICY).text), RATEMAP_DENIED);
    cr_expect_eq(stats_of(ratemap_find(map, "p")).allowed, 3);
}

static void use_at(const char *path, size_t algorithm, int64_t shift_ns)
{
    struct text text = region_of(path, algorithm);

    ratemap_close(ratemap_open_text(text.text, NULL));
    shift_time(path, shift_ns);
    cr_expect_eq(visit(text.text), RATEMAP_OK);
    cr_expect_eq(visit(text.text), RATEMAP_DENIED);
}

Test(reboot, the_time_that_the_host_was_down_counts)
{
    FOR_ALGORITHMS (algorithm) {
        const char *path = scratch_numbered(algorithm);

        use_at(path, algorithm, -DAYS(3 * 366));
        reboot(path, 0);
        cr_expect_eq(visit(region_of(path, algorithm).text), RATEMAP_OK);
    }
}

Test(reboot, a_wall_clock_that_comes_up_behind_does_not_turn_time_back)
{
    FOR_ALGORITHMS (algorithm) {
        const char *path = scratch_numbered(algorithm);
        ratemap_decision decision;

        use_at(path, algorithm, DAYS(10 * 366));
        reboot(path, 0);
        ratemap *map = open_text("%s", region_of(path, algorithm).text);
        cr_expect_lt(llabs(ratemap_now(map) - (int64_t)clock_wall() - DAYS(10 * 366)), SECONDS(60));
        cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, &decision), RATEMAP_DENIED);
        cr_expect_leq(decision.retry_after_ns, DAYS(367));
    }
}
