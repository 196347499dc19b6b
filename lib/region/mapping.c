#include "region/mapping.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "region/huge_pages.h"

/* The system's pages may be larger than the format's. */
static uint64_t offset_in_page(struct extent extent)
{
    return extent.offset % (uint64_t)sysconf(_SC_PAGESIZE);
}

struct mapping *mapping_acquire(struct mapping **list, const struct region *region,
                                struct extent extent, ratemap_error *error)
{
    for (struct mapping *mapping = *list; mapping; mapping = mapping->next) {
        if (mapping->extent.offset == extent.offset && mapping->extent.bytes == extent.bytes) {
            mapping->references++;
            return mapping;
        }
    }

    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping) {
        fail_out_of_memory(error);
        return NULL;
    }

    uint64_t lead = offset_in_page(extent);
    char *start = huge_map(region->fd, (struct extent){extent.offset - lead, lead + extent.bytes});
    if (start == MAP_FAILED) {
        fail_errno(error, "map region", region->name);
        free(mapping);
        return NULL;
    }
    *mapping = (struct mapping){*list, extent, start + lead, 1};
    *list = mapping;
    return mapping;
}

void mapping_release(struct mapping **list, const struct region *region, struct mapping *mapping,
                     bool is_obsolete)
{
    if (--mapping->references > 0)
        return;

    uint64_t lead = offset_in_page(mapping->extent);
    munmap((char *)mapping->address - lead, lead + mapping->extent.bytes);
    if (is_obsolete)
        space_punch_hole(region->fd, mapping->extent);

    while (*list != mapping)
        list = &(*list)->next;
    *list = mapping->next;
    free(mapping);
}
