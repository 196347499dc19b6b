#include "region/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "region/capacity_format.h"

#define OPEN_FLAGS (O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

bool fail_lock(const char *path, ratemap_error *error)
{
    if (errno != EWOULDBLOCK)
        return fail_errno(error, "lock region", path);
    return fail(error, RATEMAP_ERR_BUSY,
                "region %s is locked by another process that is reconfiguring it; try again, or "
                "kill that process if it is stopped",
                format_path(path).text);
}

bool fail_damaged(const char *path, const char *how, ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_DAMAGED, "region %s %s; remove it with `ratemap destroy`",
                format_path(path).text, how);
}

bool fail_newer(const char *path, const char *what, ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_VERSION,
                "region %s has %s that is newer than this library; upgrade ratemap",
                format_path(path).text, what);
}

static bool fail_not_a_region(const char *path, const char *what, ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_DAMAGED,
                "%s is %s; it was not modified. Set `region` to another name or path",
                format_path(path).text, what);
}

static bool fail_no_access(const char *path, ratemap_error *error)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return fail(error, RATEMAP_ERR_PERMISSION,
                    "permission denied: uid %u cannot reach %s; give it access to the directory",
                    geteuid(), format_path(path).text);
    return fail(error, RATEMAP_ERR_PERMISSION,
                "permission denied: %s is owned by uid %u (gid %u, mode %04o); set `mode`, `owner` "
                "or `group` so that uid %u can read and write it",
                format_path(path).text, status.st_uid, status.st_gid, status.st_mode & 0777,
                geteuid());
}

static void explain_failed_open(const char *path, ratemap_error *error)
{
    if (errno == ENOENT)
        fail(error, RATEMAP_ERR_NO_REGION,
             "there is no region at %s; create it with `ratemap apply`", format_path(path).text);
    else if (errno == ELOOP)
        fail_not_a_region(path, "a symbolic link, not a ratemap region", error);
    else if (errno == EISDIR)
        fail_not_a_region(path, "a directory, not a ratemap region", error);
    else if (errno == EACCES)
        fail_no_access(path, error);
    else
        fail_errno(error, "open region", path);
}

static bool check_file(int fd, const struct region_settings *settings, ratemap_error *error)
{
    const char *path = settings->path;
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno(error, "stat region", path);
    if (!S_ISREG(status.st_mode))
        return fail_not_a_region(path, "a special file, not a ratemap region", error);

    /* Any user can create a file in /dev/shm, and its owner could then control our limits. */
    if (status.st_uid != geteuid() && status.st_uid != 0 && status.st_uid != settings->owner)
        return fail(error, RATEMAP_ERR_PERMISSION,
                    "permission denied: %s is owned by uid %u, which is not the caller, root or "
                    "`owner`; if you trust that user, set owner = %u",
                    format_path(path).text, status.st_uid, status.st_uid);

    struct region_header header = {0};
    if (pread(fd, &header, offsetof(struct region_header, boot_id), 0) < 0)
        return fail_errno(error, "read region", path);
    if (memcmp(header.magic, REGION_MAGIC, sizeof header.magic) != 0)
        return fail_not_a_region(
            path, status.st_size ? "not a ratemap region" : "empty, not a ratemap region", error);
    if (header.version > REGION_VERSION)
        return fail(
            error, RATEMAP_ERR_VERSION,
            "region %s has format version %u, newer than this library's %d; upgrade ratemap",
            format_path(path).text, header.version, REGION_VERSION);
    return true;
}

bool file_read(int fd, struct extent extent, void *to, const char *path, ratemap_error *error)
{
    ssize_t length = pread(fd, to, extent.bytes, (off_t)extent.offset);

    if (length < 0)
        return fail_errno(error, "read region", path);
    return (uint64_t)length == extent.bytes || fail_damaged(path, "is truncated", error);
}

int file_open(const struct region_settings *settings, ratemap_error *error)
{
    int fd = above_stdio(open(settings->path, OPEN_FLAGS | O_NOFOLLOW));

    if (fd < 0) {
        explain_failed_open(settings->path, error);
        return -1;
    }
    if (!check_file(fd, settings, error)) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* /proc works even for an unlinked file. The path is the fallback if /proc is not mounted. */
int file_reopen(int fd, const char *path, ratemap_error *error)
{
    char link[32];
    struct stat ours, other;

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int reopened = above_stdio(open(link, OPEN_FLAGS));
    if (reopened < 0 && errno == ENOENT && path[0] == '/')
        reopened = above_stdio(open(path, OPEN_FLAGS | O_NOFOLLOW));
    if (reopened < 0) {
        fail_errno(error, "reopen region", path);
        return -1;
    }
    if (fstat(fd, &ours) != 0 || fstat(reopened, &other) != 0 || !is_same_file(&ours, &other)) {
        fail(error, RATEMAP_ERR_DESTROYED, "region %s was replaced; open it again",
             format_path(path).text);
        close(reopened);
        return -1;
    }
    return reopened;
}

bool file_lock(int fd, uint64_t timeout_ns)
{
    uint64_t deadline = clock_steady(timeout_ns);

    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || clock_steady(0) > deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
    return true;
}

/* close() is not enough, because a child forked in the meantime shares the lock. */
void file_unlock(int fd)
{
    flock(fd, LOCK_UN);
}

struct directory file_directory(const char *path)
{
    struct directory directory;
    int length = (int)(strrchr(path, '/') - path);

    snprintf(directory.path, sizeof directory.path, "%.*s", length > 0 ? length : 1, path);
    return directory;
}

/* After chroot or setuid, a worker may not see a path that still exists. So a missing path counts
 * only if its directory is on the same file system as the open file. */
bool file_is_unlinked(int fd, const char *path)
{
    struct stat ours, other;

    if (fstat(fd, &ours) != 0 || ours.st_nlink == 0)
        return true;
    if (lstat(path, &other) == 0)
        return !is_same_file(&ours, &other);
    return errno == ENOENT && stat(file_directory(path).path, &other) == 0 &&
           other.st_dev == ours.st_dev;
}

/* A member of the region's group may be able to write the file but not to unlink it. We must find
 * that out before marking the region as destroyed. */
static bool may_unlink(const char *path, const struct stat *file, ratemap_error *error)
{
    struct directory directory = file_directory(path);
    struct stat status;
    uid_t caller = geteuid();

    if (faccessat(AT_FDCWD, directory.path, W_OK, AT_EACCESS) != 0 ||
        stat(directory.path, &status) != 0)
        return fail_errno(error, "remove region", path);
    if ((status.st_mode & S_ISVTX) && caller != 0 && caller != file->st_uid &&
        caller != status.st_uid)
        return fail(error, RATEMAP_ERR_PERMISSION,
                    "permission denied: %s is owned by uid %u; destroy it as that user or as root",
                    format_path(path).text, file->st_uid);
    return true;
}

/* Mark first: if the process dies before the unlink, users already get an error, and the next
 * opener finishes the removal. The lock stops a second remover from unlinking a new region. */
static bool mark_and_unlink(int fd, const char *path, ratemap_error *error)
{
    struct stat ours, named;

    if (fstat(fd, &ours) != 0)
        return fail_errno(error, "stat region", path);
    if (lstat(path, &named) != 0 || !is_same_file(&ours, &named))
        return true;
    if (!may_unlink(path, &ours, error))
        return false;

    if (ours.st_size >= (off_t)sizeof(struct region_header)) {
        struct region_header *header =
            mmap(NULL, sizeof *header, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (header == MAP_FAILED)
            return fail_errno(error, "map region", path);
        shared_store(&header->generation, GENERATION_DESTROYED);
        munmap(header, sizeof *header);
    }
    return unlink(path) == 0 || fail_errno(error, "remove region", path);
}

/* These were added to the kernel's headers in Linux 5.17. */
#ifndef CIFS_SUPER_MAGIC
#define CIFS_SUPER_MAGIC 0xFF534D42
#define SMB2_SUPER_MAGIC 0xFE534D42
#endif

static uint32_t file_system_of(int fd)
{
    struct statfs status;

    return fstatfs(fd, &status) == 0 ? (uint32_t)status.f_type : 0;
}

bool file_is_in_memory(int fd)
{
    return file_system_of(fd) == TMPFS_MAGIC;
}

bool file_has_byte_locks(int fd)
{
    uint32_t system = file_system_of(fd);

    return system != NFS_SUPER_MAGIC && system != CIFS_SUPER_MAGIC && system != SMB2_SUPER_MAGIC;
}

static struct flock owner_lock(uint64_t owner)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_start = OWNER_LOCKS_OFFSET + (off_t)owner, .l_len = 1};
}

bool file_lock_owner(int fd, uint64_t owner, bool is_for_process)
{
    struct flock lock = owner_lock(owner);

    return file_has_byte_locks(fd) && fcntl(fd, is_for_process ? F_SETLK : F_OFD_SETLK, &lock) == 0;
}

bool file_owner_has_ended(int fd, uint64_t owner)
{
    struct flock lock = owner_lock(owner);

    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

bool file_is_same(int fd, int other_fd)
{
    struct stat ours, other;

    return fstat(fd, &ours) == 0 && fstat(other_fd, &other) == 0 && is_same_file(&ours, &other);
}

bool file_destroy(int fd, const char *path, ratemap_error *error)
{
    if (!file_lock(fd, LOCK_TIMEOUT_NS))
        return fail_lock(path, error);

    bool ok = mark_and_unlink(fd, path, error);
    file_unlock(fd);
    return ok;
}
