/* Split brain: a region's file is unlinked while in use, for example by `rm` or logind's
 * RemoveIPC. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_split_brain);

static void expect_split(ratemap *map, bool is_split)
{
    ratemap_error error;

    cr_expect_eq(ratemap_health(map, &error), is_split ? RATEMAP_ERR_SPLIT : RATEMAP_OK);
    cr_expect_eq(strstr(error.message, "restart") != NULL, is_split);
    cr_expect_eq(stats_of(ratemap_find(map, "p")).is_split, is_split);
}

Test(region_split_brain, users_of_an_unlinked_region_keep_their_counts_and_report_it)
{
    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY).text);

    expect_split(map, false);
    cr_assert_eq(unlink(path), 0);
    expect_split(map, true);
    cr_expect_eq(open_and_check(region_text(path, POLICY).text), RATEMAP_OK);
    cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL), RATEMAP_DENIED);
    expect_split(map, true);
    expect_split(open_text("%s", region_text(path, POLICY).text), false);
}

Test(region_split_brain, moving_the_file_is_split_brain_until_it_is_moved_back)
{
    const char *path = exhausted_region(), *aside = scratch_path("aside");
    ratemap *map = open_text("%s", region_text(path, POLICY).text);

    cr_assert_eq(rename(path, aside), 0);
    expect_split(map, true);
    cr_expect_eq(open_and_check(region_text(path, POLICY).text), RATEMAP_OK);
    expect_split(map, true);
    cr_assert_eq(rename(aside, path), 0);
    expect_split(map, false);
}

Test(region_split_brain, a_private_or_destroyed_region_is_not_split_brain)
{
    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY).text);

    expect_split(open_text(POLICY), false);
    cr_assert_eq(destroy(path), RATEMAP_OK);
    cr_expect_eq(ratemap_health(map, NULL), RATEMAP_ERR_DESTROYED);
}

static int64_t health_in_chroot(void *map, int index)
{
    (void)index;
    return chroot(scratch_path("jail")) == 0 ? ratemap_health(map, NULL) : RACER_FAILED;
}

Test(region_split_brain, a_worker_in_a_chroot_raises_no_false_alarm)
{
    if (geteuid() != 0)
        skip_test("needs chroot");

    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY).text);

    cr_assert_eq(mkdir(scratch_path("jail"), 0700), 0);
    cr_expect_eq(in_child(health_in_chroot, map), RATEMAP_OK);
    cr_assert_eq(unlink(path), 0);
    cr_expect_eq(in_child(health_in_chroot, map), RATEMAP_ERR_SPLIT);
}
