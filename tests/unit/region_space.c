/* Allocating a region's memory, and running out of space. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_space);

Test(region_space, all_memory_is_allocated_when_a_region_is_created)
{
    const char *path = scratch_path("region");
    ratemap *map = open_text("%s", region_text(path, "[policy p]\nlimit = 1/s").text);
    struct stat status;

    cr_assert_eq(stat(path, &status), 0);
    cr_expect_eq((uint64_t)status.st_size, ratemap_region_bytes(map));
    cr_expect_geq(status.st_blocks * 512, status.st_size);
    cr_expect_eq(status.st_mode & 07777, 0600);
}

static int64_t open_with_file_size_limit(void *text, int index)
{
    (void)index;
    return setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}) == 0 ? open_and_check(text)
                                                                      : RACER_FAILED;
}

Test(region_space, a_region_that_does_not_fit_is_an_error_and_leaves_no_file)
{
    const char *huge = "[policy p]\nalgorithm = sliding-log\nlimit = 16000/s\nkeys = 1000M";
    struct text small = region_text(scratch_path("region"), POLICY);

    expect_refused(scratch_path("region"), huge, RATEMAP_ERR_MEMORY, "needs 233 TiB");
    expect_refused("private", huge, RATEMAP_ERR_MEMORY, "lower `keys`");
    cr_expect_eq(in_child(open_with_file_size_limit, small.text), RATEMAP_ERR_MEMORY);
    cr_expect_eq(files_in_scratch(), 0);
}

static void mount_small(const char *directory)
{
    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("small", directory, "tmpfs", 0, "size=8m") != 0)
        skip_test("needs a mount of its own");
}

Test(region_space, racing_creators_need_space_for_only_one_region)
{
    const char *directory = scratch_path("");
    struct text text = region_text(scratch_path("region"), "[policy p]\nlimit = 3/d\nkeys = 200k");
    struct text larger =
        region_text(scratch_path("region"), "[policy p]\nlimit = 4/d\nkeys = 200k");

    mount_small(directory);
    cr_expect_eq(race(PROCESSES, open_and_check_racer, text.text), 3);
    expect_refused(scratch_path("second"), "[policy p]\nlimit = 1/s", RATEMAP_ERR_MEMORY,
                   "on its file system");
    cr_expect_eq(ratemap_apply_text(NULL, larger.text, NULL), RATEMAP_ERR_MEMORY);
    cr_expect_eq(open_and_check(text.text), RATEMAP_DENIED);
    cr_expect_eq(umount(directory), 0);
}

static void fill_file_system(const char *path)
{
    static const char page[4096];
    int fd = open(path, O_WRONLY | O_CREAT, 0600);

    while (write(fd, page, sizeof page) > 0)
        continue;
    cr_assert_eq(errno, ENOSPC);
    close(fd);
}

Test(region_space, on_a_full_file_system_checks_work_and_an_apply_is_refused)
{
    const char *directory = scratch_path(""), *path = scratch_path("region");
    const char *filler = scratch_path("ballast");

    mount_small(directory);
    FOR_ALGORITHMS (algorithm) {
        struct text text = region_text(path, policy_text(algorithm, 2, "h", "keys = 2000").text);
        struct text larger = region_text(path, policy_text(algorithm, 3, "h", "keys = 2000").text);
        ratemap_close(ratemap_open_text(text.text, NULL));
        fill_file_system(filler);

        ratemap *map = ratemap_open_text(text.text, NULL);
        int64_t now = ratemap_now(map);
        int admitted = 0;
        for (uint64_t i = 0; i < 6000; i++)
            admitted += check_number(ratemap_find(map, "p"), i / 3, now, NULL) == RATEMAP_OK;
        cr_expect_eq(admitted, 4000);
        cr_expect_eq(ratemap_apply_text(map, larger.text, NULL), RATEMAP_ERR_MEMORY);
        cr_expect_eq(ratemap_verify(map, NULL, NULL, NULL), RATEMAP_OK);

        cr_assert_eq(unlink(filler), 0);
        cr_expect_eq(ratemap_apply_text(map, larger.text, NULL), RATEMAP_OK);
        cr_expect_eq(check_number(ratemap_find(map, "p"), 0, now, NULL), RATEMAP_OK);
        cr_expect_eq(check_number(ratemap_find(map, "p"), 0, now, NULL), RATEMAP_DENIED);
        ratemap_close(map);
        cr_assert_eq(unlink(path), 0);
    }
    cr_expect_eq(umount(directory), 0);
}
