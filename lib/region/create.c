/* A region is built without a name and then linked into place. A link never replaces a file, so of
 * racing makers one wins, everybody sees all of a region or none, and a maker that dies leaves
 * nothing behind.
 */
#include "region/create.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "region/catalog_file.h"
#include "region/catalog_plan.h"
#include "region/file.h"
#include "region/reboot.h"
#include "region/space.h"

static bool write_header(int fd, uint64_t generation, const char *path, ratemap_error *error)
{
    struct region_header header = {
        .magic = REGION_MAGIC,
        .version = REGION_VERSION,
        .generation = generation,
    };

    if (getentropy(header.secret, sizeof header.secret) != 0)
        return fail_errno(error, "generate the hash secret of region", path);
    header.secret_checksum = hash_checksum(header.secret, sizeof header.secret);
    reboot_init_clock(&header, 0);

    /* On a disk, the name must not survive a crash that the header does not. */
    return (pwrite(fd, &header, sizeof header, 0) == (ssize_t)sizeof header && fsync(fd) == 0) ||
           fail_errno(error, "write region", path);
}

static bool write_contents(int fd, const struct config *config, const char *path,
                           ratemap_error *error)
{
    struct revision first;
    if (!plan_first(config, &first, error))
        return false;

    bool ok = space_reserve(fd, (struct extent){0, revision_end(first)}, path, error) &&
              catalog_store(fd, first, path, error) &&
              write_header(fd, first.generation, path, error);
    free(first.catalog);
    return ok;
}

int create_private(const struct config *config, ratemap_error *error)
{
    int fd = above_stdio(memfd_create("ratemap", MFD_CLOEXEC));

    if (fd < 0) {
        fail_errno(error, "create region", "private");
        return -1;
    }
    if (!write_contents(fd, config, "private", error)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* A file that is not yet the region. */
struct draft {
    int fd;
    bool is_visible;
    char path[PATH_MAX + 32]; /* what to link from */
};

/* Without O_TMPFILE or /proc, the draft needs a name of its own for a moment. */
static bool draft_open(struct draft *draft, const char *directory)
{
    draft->fd = above_stdio(open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    snprintf(draft->path, sizeof draft->path, "/proc/self/fd/%d", draft->fd);
    draft->is_visible = draft->fd < 0 || access(draft->path, F_OK) != 0;
    if (!draft->is_visible)
        return true;

    if (draft->fd >= 0)
        close(draft->fd);
    snprintf(draft->path, sizeof draft->path, "%s/.ratemap-XXXXXX", directory);
    draft->fd = above_stdio(mkostemp(draft->path, O_CLOEXEC));
    return draft->fd >= 0;
}

static bool draft_publish(const struct draft *draft, const struct config *config,
                          ratemap_error *error)
{
    const struct region_settings *settings = &config->region;

    if (fchmod(draft->fd, settings->mode) != 0)
        return fail_errno(error, "set the mode of region", settings->path);
    if (fchown(draft->fd, settings->owner, settings->group) != 0)
        return fail_errno(error, "set the owner and group of region", settings->path);
    if (!write_contents(draft->fd, config, settings->path, error))
        return false;
    if (linkat(AT_FDCWD, draft->path, AT_FDCWD, settings->path, AT_SYMLINK_FOLLOW) != 0 &&
        errno != EEXIST)
        return fail_errno(error, "create region", settings->path);
    return true;
}

static bool build_in(const char *directory, const struct config *config, ratemap_error *error)
{
    struct draft draft;
    if (!draft_open(&draft, directory))
        return fail_errno(error, "create region", config->region.path);

    bool ok = draft_publish(&draft, config, error);
    if (draft.is_visible)
        unlink(draft.path);
    close(draft.fd);
    return ok;
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Makers take turns by a lock on the directory, so that twenty workers starting together do not
 * need room for twenty regions. Nothing else depends on it: anybody may hold it for ever. */
bool create_named(const struct config *config, ratemap_error *error)
{
    const char *path = config->region.path;
    struct directory directory = file_directory(path);
    int turn = open(directory.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (turn >= 0)
        file_lock(turn, LOCK_TIMEOUT_NS);
    bool ok = exists(path) || build_in(directory.path, config, error) || exists(path);
    if (turn >= 0) {
        file_unlock(turn);
        close(turn);
    }
    return ok;
}
