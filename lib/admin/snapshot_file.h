/* A snapshot's file: the parts of a region that hold usage and records.
 *
 *   header | extent, bytes | extent, bytes | ... | XXH3 of all that came before
 *
 * Writing each part at its offset gives a region. So a snapshot can be read for as long as the
 * region format that it holds.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "region/format.h"

#define SNAPSHOT_MAGIC   "RATESNAP"
#define SNAPSHOT_VERSION 1

struct snapshot_header {
    char magic[8];
    uint64_t version;
    uint64_t region_bytes; /* the size of the region's file */
    uint64_t saved_ns;     /* by the region's clock */
};

ASSERT_SIZE(snapshot_header, 32);

/* base/read_file.h says why this is not a stdio stream. */
struct snapshot_writer {
    XXH3_state_t checksum;
    int fd;
    int write_errno; /* of the first write that failed, or 0 */
    off_t offset;
    size_t buffered;
    char buffer[1 << 16];
};

void snapshot_begin(struct snapshot_writer *writer, int fd, struct snapshot_header header);
void snapshot_add(struct snapshot_writer *writer, struct extent extent, const void *bytes);

/* Returns false, with errno set, if any write has failed. */
bool snapshot_end(struct snapshot_writer *writer);

/* A mapped file whose checksum is correct. `bytes` is NULL if there is no such file. */
struct snapshot {
    const char *path;
    const char *bytes;
    size_t size;
    struct snapshot_header header;
};

bool snapshot_open(struct snapshot *snapshot, const char *path, ratemap_error *error);
void snapshot_close(const struct snapshot *snapshot);

/* Writes the region to an empty file. */
bool snapshot_unpack(const struct snapshot *snapshot, int fd, ratemap_error *error);

bool fail_snapshot_damaged(const char *path, const char *how, ratemap_error *error);
