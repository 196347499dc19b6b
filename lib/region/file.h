/* A region's file: opening it safely, locking it and removing it. */
#pragma once

#include "config/config.h"
#include "region/format.h"
#include "region/space.h"

/* Returns a descriptor of a file that is ours to use and starts like a region of this format, or
 * -1. A missing file is RATEMAP_ERR_NO_REGION. */
int file_open(const struct region_settings *settings, ratemap_error *error);

/* All the bytes, or an error that tells a short file from a failed read. */
bool file_read(int fd, struct extent extent, void *to, const char *path, ratemap_error *error);

struct directory {
    char path[PATH_MAX];
};

/* `path` is absolute. */
struct directory file_directory(const char *path);

/* Another descriptor of the same file that shares no lock with `fd`, as a forked child's would; or
 * -1. */
int file_reopen(int fd, const char *path, ratemap_error *error);

/* Whether `path` is known to lead elsewhere, or nowhere. */
bool file_is_unlinked(int fd, const char *path);

#define LOCK_TIMEOUT_NS (3 * NS_PER_SECOND)

/* The wait is bounded, as the holder may be stopped. The kernel unlocks on death. */
bool file_lock(int fd, uint64_t timeout_ns);
void file_unlock(int fd);

/* Tells the region's users that it is gone, and removes its name if that still leads to it. */
bool file_destroy(int fd, const char *path, ratemap_error *error);

/* After file_lock has failed. */
bool fail_lock(const char *path, ratemap_error *error);
bool fail_damaged(const char *path, const char *how, ratemap_error *error);
bool fail_newer(const char *path, const char *what, ratemap_error *error);
