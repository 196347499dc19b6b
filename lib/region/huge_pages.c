#include "region/huge_pages.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"

#define HUGE_PAGE_BYTES (UINT64_C(2) << 20)

/* Linux 5.14 and 6.1 have these, and the C library may be older. */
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

/* An address must be as far into a huge page as its offset is. So more is set aside than is needed,
 * and the rest is given back. */
void *huge_map(int fd, struct extent extent)
{
    if (extent.bytes < HUGE_PAGE_BYTES)
        return map_at(NULL, fd, extent);

    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = divide_up(extent.bytes, page_bytes) * page_bytes;
    char *room = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return MAP_FAILED;

    uint64_t before = (extent.offset - (uintptr_t)room) % HUGE_PAGE_BYTES;
    if (map_at(room + before, fd, extent) == MAP_FAILED) {
        int cause = errno;
        munmap(room, bytes + HUGE_PAGE_BYTES);
        errno = cause;
        return MAP_FAILED;
    }
    if (before > 0)
        munmap(room, before);
    munmap(room + before + bytes, HUGE_PAGE_BYTES - before);
    return room + before;
}

/* Where tmpfs follows advice, the first touch brings a huge page. Elsewhere it brings a small one,
 * which is then collapsed: that is several times quicker than reserving small pages, let alone
 * copying them. After one refusal, collapsing is not tried again. */
void huge_fill(int fd, struct extent extent)
{
    uint64_t first = divide_up(extent.offset, HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES;
    uint64_t end = (extent.offset + extent.bytes) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    struct extent whole = {first, subtract_or_zero(end, first)};

    if (whole.bytes == 0 || ftruncate(fd, (off_t)end) != 0)
        return;

    char *start = huge_map(fd, whole);
    if (start == MAP_FAILED)
        return;

    bool may_collapse = true;
    madvise(start, whole.bytes, MADV_HUGEPAGE);
    for (char *page = start;
         page < start + whole.bytes && madvise(page, 1, MADV_POPULATE_WRITE) == 0;
         page += HUGE_PAGE_BYTES)
        may_collapse = may_collapse && madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE) == 0;
    munmap(start, whole.bytes);
}
