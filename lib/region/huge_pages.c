#include "region/huge_pages.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"

#define HUGE_PAGE_BYTES (UINT64_C(2) << 20)

/* These were added in Linux 5.14 and 6.1, and the C library's headers may be older. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static void *map_at(void *address, int fd, struct extent extent)
{
    return mmap(address, extent.bytes, PROT_READ | PROT_WRITE,
                MAP_SHARED | (address ? MAP_FIXED : 0), fd, (off_t)extent.offset);
}

/* The address and the file offset must be equal modulo the huge page size. So reserve an extra huge
 * page of address space, and unmap what is left over. */
void *huge_map(int fd, struct extent extent)
{
    if (extent.bytes < HUGE_PAGE_BYTES)
        return map_at(NULL, fd, extent);

    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = divide_up(extent.bytes, page_bytes) * page_bytes;
    char *reserved =
        mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return MAP_FAILED;

    uint64_t before = (extent.offset - (uintptr_t)reserved) % HUGE_PAGE_BYTES;
    if (map_at(reserved + before, fd, extent) == MAP_FAILED) {
        int cause = errno;
        munmap(reserved, bytes + HUGE_PAGE_BYTES);
        errno = cause;
        return MAP_FAILED;
    }
    if (before > 0)
        munmap(reserved, before);
    munmap(reserved + before + bytes, HUGE_PAGE_BYTES - before);
    return reserved + before;
}

/* If tmpfs honours MADV_HUGEPAGE, the first touch allocates a huge page. Otherwise it allocates one
 * small page, which we collapse into a huge one. That is several times faster than allocating all
 * the small pages, and nothing is copied. We stop collapsing after the first failure. */
void huge_fill(int fd, struct extent extent)
{
    uint64_t first = divide_up(extent.offset, HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES;
    uint64_t end = (extent.offset + extent.bytes) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    struct extent aligned = {first, subtract_or_zero(end, first)};

    if (aligned.bytes == 0 || ftruncate(fd, (off_t)end) != 0)
        return;

    char *start = huge_map(fd, aligned);
    if (start == MAP_FAILED)
        return;

    bool may_collapse = true;
    madvise(start, aligned.bytes, MADV_HUGEPAGE);
    for (char *page = start;
         page < start + aligned.bytes && madvise(page, 1, MADV_POPULATE_WRITE) == 0;
         page += HUGE_PAGE_BYTES)
        may_collapse = may_collapse && madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE) == 0;
    munmap(start, aligned.bytes);
}
