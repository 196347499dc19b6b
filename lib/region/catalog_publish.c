/* A change takes four steps, and its maker may die between any two.
 *
 *   1. Append. Nobody can reach these bytes, and the next maker cuts them off.
 *   2. Store the new generation. From here on checks follow the new catalog, and move their own
 *      keys (engine/migrate.c).
 *   3. Once every key has moved, store the generation without GENERATION_MOVING.
 *   4. Make holes of everything else. This is harmless to repeat, as no offset is used twice.
 *
 * Checks see a catalog only through the generation, so its store must release what came before.
 * Each step reaches the disk before the next begins, for a region that has to outlive a crash.
 */
#include "region/catalog_publish.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"

static bool cut_off_after(const struct region *region, struct revision live)
{
    return ftruncate(region->fd, (off_t)revision_end(live)) == 0;
}

static bool flush(const struct region *region, ratemap_error *error)
{
    return fdatasync(region->fd) == 0 || fail_errno(error, "write region", region->name);
}

bool publish_revision(const struct region *region, struct revision live, struct revision next,
                      ratemap_error *error)
{
    if (!cut_off_after(region, live))
        return fail_errno(error, "write region", region->name);
    if (!space_reserve(region->fd, revision_growth(live, next), region->name, error) ||
        !catalog_store(region->fd, next, region->name, error) || !flush(region, error)) {
        cut_off_after(region, live);
        return false;
    }
    shared_store(&region->header->generation, next.generation);
    return true;
}

static bool give_back_unused(const struct region *region, struct revision live,
                             ratemap_error *error)
{
    size_t count;
    struct extent *kept = revision_extents(live, &count);

    if (!kept)
        return fail_out_of_memory(error);

    uint64_t from = sizeof(struct region_header);
    for (size_t i = 0; i < count; i++) {
        space_punch_hole(region->fd, (struct extent){from, subtract_or_zero(kept[i].offset, from)});
        from = max_u64(from, kept[i].offset + kept[i].bytes);
    }
    free(kept);
    return cut_off_after(region, live) || fail_errno(error, "write region", region->name);
}

bool publish_completion(const struct region *region, struct revision live, ratemap_error *error)
{
    if (live.generation & GENERATION_MOVING) {
        if (!flush(region, error))
            return false;
        live.generation &= ~GENERATION_MOVING;
        shared_store(&region->header->generation, live.generation);
    }
    return flush(region, error) && give_back_unused(region, live, error);
}
