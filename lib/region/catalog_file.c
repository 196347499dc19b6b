/* A catalog is complete before the generation points to it, and its hole is punched only after the
 * generation has changed. So, as with a seqlock, a copy is valid if the generation was the same
 * before and after the read. The read is a system call, which orders it between the two loads. */
#include "region/catalog_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "config/route.h"
#include "region/catalog_validate.h"
#include "region/file.h"

/* Every policy may have two calendars. */
#define EXTENSION_BYTES_MAX (32 * SOURCE_BYTES_MAX)

static uint64_t catalog_checksum(const struct catalog *catalog)
{
    return hash_checksum((const char *)catalog + sizeof catalog->checksum,
                         catalog_bytes(catalog) - sizeof catalog->checksum);
}

static uint64_t list_checksum(const struct extension_list *list)
{
    return hash_checksum(&list->catalog_offset, sizeof *list - sizeof list->checksum + list->bytes);
}

bool catalog_store(int fd, struct revision revision, const char *path, ratemap_error *error)
{
    struct extension_list *list = extensions_of(revision.catalog);
    uint64_t bytes = catalog_stored_bytes(revision.catalog);

    revision.catalog->checksum = catalog_checksum(revision.catalog);
    list->catalog_offset = catalog_extent(revision).offset;
    list->checksum = list_checksum(list);
    return pwrite(fd, revision.catalog, bytes, (off_t)catalog_extent(revision).offset) ==
               (ssize_t)bytes ||
           fail_errno(error, "write region", path);
}

static void clear_finished_migrations(struct revision revision)
{
    for (uint64_t i = 0; i < revision.catalog->count; i++) {
        struct stored_table *previous = &revision.catalog->entries[i].previous;
        if (!(revision.generation & GENERATION_MIGRATING) || previous->offset == 0)
            *previous = (struct stored_table){0};
    }
    if (!(revision.generation & GENERATION_MIGRATING))
        extensions_drop_previous(revision.catalog);
}

/* A catalog that needs no extensions is valid without them, because release 1.0 wrote it, or has
 * reused the space after it. */
static bool read_extensions(int fd, const char *path, struct revision *revision,
                            ratemap_error *error)
{
    uint64_t start = revision->generation & ~GENERATION_MIGRATING;
    uint64_t offset = extensions_offset(revision->catalog);
    struct extension_list head;

    ssize_t got = pread(fd, &head, sizeof head, (off_t)(start + offset));
    if (got < 0)
        return fail_errno(error, "read region", path);
    if (got != (ssize_t)sizeof head || head.catalog_offset != start ||
        head.bytes > EXTENSION_BYTES_MAX)
        head.bytes = 0;

    size_t bytes = sizeof head + head.bytes;
    struct catalog *catalog = realloc(revision->catalog, offset + bytes);
    if (!catalog)
        return fail_out_of_memory(error);
    revision->catalog = catalog;

    struct extension_list *list = extensions_of(catalog);
    got = pread(fd, list, bytes, (off_t)(start + offset));
    if (got < 0)
        return fail_errno(error, "read region", path);
    if (got == (ssize_t)bytes && list->bytes == head.bytes && list->checksum == list_checksum(list))
        return extensions_are_well_formed(catalog) ||
               fail_damaged(path, "has a damaged catalog", error);
    *list = (struct extension_list){0};
    return catalog->needs_extensions != 1 || fail_damaged(path, "has a damaged catalog", error);
}

static bool read_revision(int fd, const char *path, struct revision *revision, ratemap_error *error)
{
    uint64_t offset = revision->generation & ~GENERATION_MIGRATING;
    struct catalog head;
    struct stat status;

    if (revision->generation == GENERATION_DESTROYED)
        return fail(error, RATEMAP_ERR_DESTROYED, "region %s was destroyed",
                    format_path(path).text);
    if (fstat(fd, &status) != 0)
        return fail_errno(error, "stat region", path);
    if (!extent_lies_before((struct extent){offset, REGION_PAGE_BYTES}, (uint64_t)status.st_size))
        return fail_damaged(path, "is truncated, or has its catalog out of bounds", error);
    if (!file_read(fd, (struct extent){offset, sizeof head}, &head, path, error))
        return false;
    if ((head.count == 0 && !head.needs_extensions) || head.count > POLICIES_MAX ||
        head.route_count > ROUTES_MAX || head.text_bytes > ROUTE_TEXT_BYTES_MAX)
        return fail_damaged(path, "has a damaged catalog", error);

    revision->catalog = malloc(catalog_bytes(&head));
    if (!revision->catalog)
        return fail_out_of_memory(error);
    if (!file_read(fd, (struct extent){offset, catalog_bytes(&head)}, revision->catalog, path,
                   error))
        return false;
    if (memcmp(revision->catalog, &head, sizeof head) != 0 ||
        head.checksum != catalog_checksum(revision->catalog))
        return fail_damaged(path, "has a damaged catalog", error);
    if (!read_extensions(fd, path, revision, error))
        return false;
    clear_finished_migrations(*revision);
    return revision_validate(*revision, path, error);
}

bool catalog_load(const struct region_header *header, int fd, const char *path,
                  struct revision *live, ratemap_error *error)
{
    for (;;) {
        struct revision revision = {shared_load(&header->generation), NULL};
        ratemap_error fault;
        bool is_valid = read_revision(fd, path, &revision, &fault);
        bool is_live = shared_load(&header->generation) == revision.generation;

        if (is_valid && is_live) {
            *live = revision;
            return true;
        }
        free(revision.catalog);
        if (is_live) {
            *error = fault;
            return false;
        }
    }
}
