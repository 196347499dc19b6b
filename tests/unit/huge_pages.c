/* Regions on 2 MiB pages. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "region/huge_pages.h"
#include "support/named_region.h"

SUITE(huge_pages);

#define MIB (UINT64_C(1) << 20)

#define LARGE "[policy p]\nlimit = 1/d\nkeys = 300k\n"

static uint64_t kibibytes_in(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    uint64_t kibibytes = 0;

    cr_assert(file);
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strstr(line, field) == line)
            kibibytes = strtoull(line + strlen(field), NULL, 10);
    }
    fclose(file);
    return kibibytes;
}

static void use_every_page(ratemap *map)
{
    for (uint64_t key = 0; key < 10000; key++)
        cr_assert_eq(check_number(ratemap_find(map, "p"), key, 0, NULL), RATEMAP_OK);
}

Test(huge_pages, a_mapping_is_aligned_like_its_file_offset_and_no_larger_than_needed)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    int fd = memfd_create("file", 0);

    cr_assert_eq(ftruncate(fd, 8 * MIB), 0);
    for (uint64_t offset = 0; offset < 4 * MIB; offset += MIB + page) {
        char *start = huge_map(fd, (struct extent){offset, 3 * MIB + 1});
        cr_assert_neq(start, MAP_FAILED);
        cr_expect_eq((uintptr_t)start % (2 * MIB), offset % (2 * MIB));
        cr_assert_eq(pwrite(fd, "x", 1, (off_t)(offset + 3 * MIB)), 1);
        cr_expect_eq(start[3 * MIB], 'x');
        cr_expect_eq(msync(start + 3 * MIB + page, 1, MS_ASYNC), -1,
                     "what follows is still mapped");
        munmap(start, 3 * MIB + 1);
    }
    close(fd);
    cr_expect_eq(huge_map(fd, (struct extent){0, 3 * MIB}), MAP_FAILED);
}

/* Makes the same request as the library, on a file of the test's own. */
static bool has_huge_pages(void)
{
    enum { COLLAPSE = 25 };
    int fd = memfd_create("probe", 0);
    char *start =
        ftruncate(fd, 2 * MIB) == 0 ? huge_map(fd, (struct extent){0, 2 * MIB}) : MAP_FAILED;

    cr_assert_neq(start, MAP_FAILED);
    start[0] = 1;
    bool is_available = madvise(start, 2 * MIB, COLLAPSE) == 0;
    munmap(start, 2 * MIB);
    close(fd);
    return is_available;
}

Test(huge_pages, a_large_table_uses_huge_pages_if_they_are_available)
{
    if (!has_huge_pages())
        skip_test("this system gives no huge pages");
    use_every_page(open_text(LARGE));
    cr_expect_gt(kibibytes_in("/proc/self/smaps_rollup", "ShmemPmdMapped:"), 0);
}

Test(huge_pages, with_or_without_huge_pages_memory_is_preallocated_and_an_apply_frees_it)
{
    scratch_under("/dev/shm");
    for (int is_forbidden = 0; is_forbidden <= 1; is_forbidden++) {
        const char *path = scratch_path(is_forbidden ? "without" : "with");
        cr_assert_eq(prctl(PR_SET_THP_DISABLE, is_forbidden, 0, 0, 0), 0);
        ratemap *map = open_text("%s", region_text(path, LARGE).text);

        cr_expect_eq(allocated_bytes(path), ratemap_region_bytes(map));
        cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL), RATEMAP_OK);
        apply_policy(ratemap_find(map, "p"), "limit = 1/d\nkeys = 200k");
        cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL), RATEMAP_DENIED);

        /* If the kernel cannot split a huge page at the edge of a hole, it only zeroes it. */
        cr_expect_geq(allocated_bytes(path), ratemap_region_bytes(map));
        cr_expect_leq(allocated_bytes(path), ratemap_region_bytes(map) + 4 * MIB);
    }
}
