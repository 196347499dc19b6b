/* A region is built in an unnamed file and then linked into place. link() never replaces a file, so
 * exactly one of several racing creators wins, nobody sees a partial region, and a creator that
 * dies leaves nothing behind. A linked region is never removed after an error, because another
 * process may be using it. So the creator checks beforehand that it can map the region. */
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
#include "region/huge_pages.h"
#include "region/reboot.h"
#include "region/space.h"

static bool write_header(int fd, const struct config *config, uint64_t generation, const char *path,
                         ratemap_error *error)
{
    struct region_header header = {
        .magic = REGION_MAGIC,
        .version = REGION_VERSION,
        .generation = generation,
        .is_apply_only = config->region.is_apply_only,
    };

    if (getentropy(header.secret, sizeof header.secret) != 0)
        return fail_errno(error, "generate the hash secret of region", path);
    header.secret_checksum = hash_checksum(header.secret, sizeof header.secret);
    reboot_init_clock(&header, 0);

    /* On a disk, the header must be durable before the file gets its name. */
    return (pwrite(fd, &header, sizeof header, 0) == (ssize_t)sizeof header && fsync(fd) == 0) ||
           fail_errno(error, "write region", path);
}

static struct extent whole_file(struct revision first)
{
    return (struct extent){0, revision_end(first) + revision_spare(first).bytes};
}

static bool check_can_map(int fd, struct extent extent, const char *path, ratemap_error *error)
{
    void *start = huge_map(fd, extent);

    if (start == MAP_FAILED)
        return fail_errno(error, "map region", path);
    munmap(start, extent.bytes);
    return true;
}

static bool write_contents(int fd, const struct config *config, const char *path,
                           ratemap_error *error)
{
    struct revision first;
    if (!plan_first(config, &first, error))
        return false;

    struct extent whole = whole_file(first);
    bool ok = space_reserve(fd, whole, path, error) && check_can_map(fd, whole, path, error) &&
              catalog_store(fd, first, path, error) &&
              write_header(fd, config, first.generation, path, error);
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

/* The file in which a region is built. */
struct temp_file {
    int fd;
    bool has_name;
    char path[PATH_MAX + 32]; /* the source of the link */
};

/* Without O_TMPFILE or /proc, the file needs a temporary name. */
static bool temp_file_open(struct temp_file *temp, const char *directory)
{
    temp->fd = above_stdio(open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    snprintf(temp->path, sizeof temp->path, "/proc/self/fd/%d", temp->fd);
    temp->has_name = temp->fd < 0 || access(temp->path, F_OK) != 0;
    if (!temp->has_name)
        return true;

    if (temp->fd >= 0)
        close(temp->fd);
    snprintf(temp->path, sizeof temp->path, "%s/.ratemap-XXXXXX", directory);
    temp->fd = above_stdio(mkostemp(temp->path, O_CLOEXEC));
    return temp->fd >= 0;
}

static bool temp_file_publish(const struct temp_file *temp, const struct config *config,
                              struct region_filler filler, ratemap_error *error)
{
    const struct region_settings *settings = &config->region;

    if (fchmod(temp->fd, settings->mode) != 0)
        return fail_errno(error, "set the mode of region", settings->path);
    if (fchown(temp->fd, settings->owner, settings->group) != 0)
        return fail_errno(error, "set the owner and group of region", settings->path);
    if (!write_contents(temp->fd, config, settings->path, error) ||
        (filler.fill && !filler.fill(temp->fd, filler.context, error)))
        return false;
    return linkat(AT_FDCWD, temp->path, AT_FDCWD, settings->path, AT_SYMLINK_FOLLOW) == 0 ||
           fail_errno(error, "create region", settings->path);
}

static bool build_in(const char *directory, const struct config *config,
                     struct region_filler filler, ratemap_error *error)
{
    struct temp_file temp;
    if (!temp_file_open(&temp, directory))
        return fail_errno(error, "create region", config->region.path);

    bool ok = temp_file_publish(&temp, config, filler, error);
    if (temp.has_name)
        unlink(temp.path);
    close(temp.fd);
    return ok;
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Creators lock the directory, so that twenty workers that start together do not need space for
 * twenty regions. Correctness does not depend on the lock, since any process can hold it
 * forever. */
bool create_named(const struct config *config, struct region_filler filler, bool *is_ours,
                  ratemap_error *error)
{
    const char *path = config->region.path;
    struct directory directory = file_directory(path);
    int lock = open(directory.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (lock >= 0)
        file_lock(lock, LOCK_TIMEOUT_NS);
    *is_ours = !exists(path) && build_in(directory.path, config, filler, error);

    bool ok = *is_ours || exists(path);
    if (lock >= 0) {
        file_unlock(lock);
        close(lock);
    }
    return ok;
}

bool create_check(const struct config *config, struct revision first, ratemap_error *error)
{
    const char *path = config->region.path;
    int directory = open(file_directory(path).path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return fail_errno(error, "create region", path);

    bool ok = space_check(directory, whole_file(first), path, error);
    close(directory);
    return ok;
}
