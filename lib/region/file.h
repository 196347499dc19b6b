/* A region's file: opening it safely, locking it and removing it. */
#pragma once

#include "config/config.h"
#include "region/format.h"
#include "region/space.h"

/* Opens the file, and checks its type, owner, magic number and version. Returns a descriptor or -1.
 * A missing file is RATEMAP_ERR_NO_REGION. */
int file_open(const struct region_settings *settings, ratemap_error *error);

/* Reads the whole extent. A short file is RATEMAP_ERR_DAMAGED. */
bool file_read(int fd, struct extent extent, void *to, const char *path, ratemap_error *error);

struct directory {
    char path[PATH_MAX];
};

/* The directory of `path`, which must be absolute. */
struct directory file_directory(const char *path);

/* Returns a new descriptor for the same file, or -1. Unlike a duplicated or inherited one, it does
 * not share locks with `fd`. */
int file_reopen(int fd, const char *path, ratemap_error *error);

/* Whether `path` is known to be missing or to name another file. */
bool file_is_unlinked(int fd, const char *path);

#define LOCK_TIMEOUT_NS (3 * NS_PER_SECOND)

/* The wait has a timeout, because the holder may be stopped. The kernel unlocks if it dies. */
bool file_lock(int fd, uint64_t timeout_ns);
void file_unlock(int fd);

/* Whether single bytes can be locked. NFS and SMB implement file_lock as a lock on every byte,
 * which any other lock would block for ever. */
bool file_has_byte_locks(int fd);

/* Takes the lock that shows an owner of permits to be alive. It belongs to the process, or else to
 * the open file description. */
bool file_lock_owner(int fd, uint64_t owner, bool is_for_process);

/* Whether nobody is known to hold that lock. */
bool file_owner_has_ended(int fd, uint64_t owner);

bool file_is_same(int fd, int other_fd);
bool file_is_in_memory(int fd);

/* Marks the region as destroyed and unlinks it, if `path` still names this file. */
bool file_destroy(int fd, const char *path, ratemap_error *error);

/* Call fail_lock directly after a failed file_lock, because it reads errno. */
bool fail_lock(const char *path, ratemap_error *error);
bool fail_damaged(const char *path, const char *how, ratemap_error *error);
bool fail_newer(const char *path, const char *what, ratemap_error *error);
