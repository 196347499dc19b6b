/* Allocating a region's memory, and running out of space. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_space);

#define MIB (UINT64_C(1) << 20)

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

/* Leaves 32 MiB of address space, which is too little to map 2M keys. */
static int64_t create_with_little_address_space(void *text, int by_apply)
{
    char pages[32] = "";
    FILE *statm = fopen("/proc/self/statm", "re");

    if (!statm || !fgets(pages, sizeof pages, statm) || fclose(statm) != 0)
        return RACER_FAILED;

    rlim_t bytes = strtoull(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + 32 * MIB;
    if (setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) != 0)
        return RACER_FAILED;
    return by_apply ? ratemap_apply_text(NULL, text, NULL) : open_and_check(text);
}

static int64_t apply_with_little_address_space(void *text, int index)
{
    (void)index;
    return create_with_little_address_space(text, true);
}

Test(region_space, a_region_that_cannot_be_mapped_is_an_error_and_leaves_no_file)
{
    struct text text = region_text(scratch_path("region"), "[policy p]\nlimit = 1/s\nkeys = 2M");

    cr_expect_eq(in_child(apply_with_little_address_space, text.text), RATEMAP_ERR_MEMORY);
    cr_expect_eq(files_in_scratch(), 0);
    cr_expect_eq(in_child(create_with_little_address_space, text.text), RATEMAP_ERR_MEMORY);
    cr_expect_eq(files_in_scratch(), 0);
}

Test(region_space, a_dry_run_checks_the_space_for_a_missing_region)
{
    struct text text =
        region_text(scratch_path("region"),
                    "[policy p]\nalgorithm = sliding-log\nlimit = 16000/s\nkeys = 1000M");
    ratemap_apply_options options = {
        .size = sizeof options, .policy_text = text.text, .flags = RATEMAP_APPLY_DRY_RUN};

    cr_expect_eq(ratemap_apply_with(NULL, &options, NULL), RATEMAP_ERR_MEMORY);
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
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);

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

#define LARGE(name) "[policy " name "]\nlimit = 1/d\nkeys = 50k\n"

Test(region_space, on_a_full_file_system_policies_can_be_removed_one_after_another)
{
    const char *directory = scratch_path(""), *path = scratch_path("region");
    const char *filler = scratch_path("ballast");
    const char *steps[] = {POLICY LARGE("a"), POLICY, POLICY "when_full = deny"};

    mount_small(directory);
    cr_assert_eq(open_and_check(region_text(path, POLICY LARGE("a") LARGE("b")).text), RATEMAP_OK);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct text text = region_text(path, steps[i]);
        ratemap_apply_options options = {
            .size = sizeof options, .policy_text = text.text, .flags = RATEMAP_APPLY_DRY_RUN};
        ratemap_error error;

        fill_file_system(filler);
        cr_expect_eq(ratemap_apply_with(NULL, &options, &error), RATEMAP_OK, "%s", error.message);
        cr_expect_eq(ratemap_apply_text(NULL, text.text, &error), RATEMAP_OK, "%s", error.message);
        cr_expect_eq(open_and_check(text.text), i < 2 ? RATEMAP_OK : RATEMAP_DENIED);
    }
    cr_expect_lt(allocated_bytes(path), MIB);
    cr_expect_eq(umount(directory), 0);
}

/* Release 1.0 ends the file with the catalog. */
Test(region_space, an_open_gives_an_older_region_the_space_to_remove_a_policy)
{
    const char *directory = scratch_path(""), *path = scratch_path("region");
    struct text both = region_text(path, POLICY LARGE("a")), one = region_text(path, POLICY);
    ratemap_error error;

    mount_small(directory);
    cr_assert_eq(open_and_check(both.text), RATEMAP_OK);
    cr_assert_eq(truncate(path, (off_t)allocated_bytes(path) - 4096), 0);
    fill_file_system(scratch_path("ballast"));
    cr_expect_eq(ratemap_apply_text(NULL, one.text, &error), RATEMAP_ERR_MEMORY);
    cr_expect(strstr(error.message, "needs 4096 bytes"), "%s", error.message);

    cr_assert_eq(unlink(scratch_path("ballast")), 0);
    cr_expect_eq(open_and_check(both.text), RATEMAP_OK);
    fill_file_system(scratch_path("ballast"));
    cr_expect_eq(ratemap_apply_text(NULL, one.text, NULL), RATEMAP_OK);
    cr_expect_eq(umount(directory), 0);
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0, "%s", path);
}

/* Gives this process its own copies of the kernel's files, so that no real cgroup is changed. */
static void pretend_cgroup(const char *membership, const char *meminfo)
{
    static const char *const directories[] = {"a", "a/b", "memory", "memory/a", "memory/a/b"};

    mount_small("/sys/fs/cgroup");
    cr_assert_eq(chdir("/sys/fs/cgroup"), 0);
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        cr_assert_eq(mkdir(directories[i], 0700), 0);
    put("membership", membership);
    put("meminfo", meminfo);
    if (mount("membership", "/proc/self/cgroup", "", MS_BIND, NULL) != 0 ||
        mount("meminfo", "/proc/meminfo", "", MS_BIND, NULL) != 0)
        skip_test("needs to mount over files in /proc");
}

#define NO_SWAP "MemAvailable:    8000000 kB\nSwapFree:              0 kB\n"
#define SWAP    "MemAvailable:    8000000 kB\nSwapFree:        8000000 kB\n"

/* 15.3 MiB, against limits of 20 MB. */
#define MEDIUM "[policy p]\nlimit = 1/s\nkeys = 500k"

static bool fits_in_cgroup(void)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(MEDIUM, &error);

    cr_expect(
        map || (error.code == RATEMAP_ERR_MEMORY && strstr(error.message, "cgroup's memory limit")),
        "%s", error.message);
    ratemap_close(map);
    return error.code == RATEMAP_OK;
}

Test(region_space, a_region_must_fit_in_its_cgroup_and_each_ancestor_without_their_caches)
{
    pretend_cgroup("0::/a/b\n", NO_SWAP);
    put("a/b/memory.max", "max\n");
    cr_expect(fits_in_cgroup());
    put("a/b/memory.max", "10000000\n");
    cr_expect_not(fits_in_cgroup());

    put("a/b/memory.max", "20000000\n");
    put("a/b/memory.stat", "file 19000000\ninactive_anon 1000000\nactive_file 19000000\n");
    cr_expect(fits_in_cgroup());
    put("a/memory.max", "30000000\n");
    put("a/memory.stat", "shmem 8000000\ninactive_anon 8000000\nactive_anon 8000000\n");
    cr_expect_not(fits_in_cgroup());
}

Test(region_space, swap_counts_as_far_as_the_cgroup_may_use_it)
{
    pretend_cgroup("0::/a/b\n", SWAP);
    put("a/b/memory.max", "10000000\n");
    cr_expect(fits_in_cgroup());
    put("a/memory.swap.max", "20000000\n");
    cr_expect(fits_in_cgroup());
    put("a/memory.swap.current", "18000000\n");
    cr_expect_not(fits_in_cgroup());
    put("a/memory.stat", "swapcached 9000000\n");
    cr_expect(fits_in_cgroup());
}

Test(region_space, a_cgroup_without_swap_fits_if_its_parent_can_swap_out_the_others)
{
    pretend_cgroup("0::/a/b\n", SWAP);
    put("a/b/memory.swap.max", "0\n");
    put("a/memory.max", "30000000\n");
    put("a/memory.stat", "inactive_anon 25000000\n");
    cr_expect(fits_in_cgroup());
    put("a/memory.swap.max", "0\n");
    cr_expect_not(fits_in_cgroup());
}

Test(region_space, a_region_that_only_just_fits_in_its_cgroup_is_accepted)
{
    pretend_cgroup("0::/a\n", NO_SWAP);
    put("a/memory.max", "16630000\n");
    cr_expect(fits_in_cgroup());
    put("a/memory.max", "16530000\n");
    cr_expect_not(fits_in_cgroup());
}

Test(region_space, a_version_1_parent_without_use_hierarchy_does_not_limit_its_children)
{
    pretend_cgroup("4:memory:/a/b\n", NO_SWAP);
    put("memory/a/b/memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
    put("memory/a/memory.stat", "hierarchical_memory_limit 20000000\ntotal_active_anon 9000000\n");
    put("memory/a/memory.use_hierarchy", "1\n");
    cr_expect_not(fits_in_cgroup());
    put("memory/a/memory.use_hierarchy", "0\n");
    cr_expect(fits_in_cgroup());
}

Test(region_space, a_path_on_the_host_is_not_confused_with_a_cgroup_in_the_container)
{
    pretend_cgroup("0::/a/c0ffee\n", NO_SWAP);
    put("a/memory.max", "10000000\n");
    cr_expect(fits_in_cgroup());
}

Test(region_space, a_version_1_cgroup_is_found_even_in_a_container_that_mounts_only_its_own)
{
    pretend_cgroup("5:cpu:/a\n4:blkio,memory:/docker/c0ffee\n0::/\n", SWAP);
    put("memory/memory.stat", "hierarchical_memory_limit 10000000\n");
    cr_expect(fits_in_cgroup());
    put("memory/memory.stat", "hierarchical_memory_limit 10000000\nhierarchical_memsw_limit "
                              "20000000\ntotal_inactive_file 9000000\n");
    cr_expect(fits_in_cgroup());
    put("memory/memory.stat", "hierarchical_memory_limit 10000000\nhierarchical_memsw_limit "
                              "20000000\ntotal_inactive_anon 9000000\n");
    cr_expect_not(fits_in_cgroup());
}

Test(region_space, a_cgroup_does_not_limit_a_region_on_disk)
{
    struct statfs system;

    scratch_under("/var/tmp");
    if (statfs(scratch_path(""), &system) != 0 || system.f_type == TMPFS_MAGIC)
        skip_test("needs a disk");
    pretend_cgroup("0::/\n", NO_SWAP);
    put("memory.max", "10000000\n");
    cr_expect_not(fits_in_cgroup());
    cr_expect_eq(open_and_check(region_text(scratch_path("region"), MEDIUM).text), RATEMAP_OK);
}
