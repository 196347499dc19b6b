#include "admin/snapshot_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void flush(struct snapshot_writer *writer)
{
    for (size_t done = 0; done < writer->buffered && writer->write_errno == 0;) {
        ssize_t wrote =
            pwrite(writer->fd, writer->buffer + done, writer->buffered - done, writer->offset);

        if (wrote < 0) {
            writer->write_errno = errno;
            break;
        }
        done += (size_t)wrote;
        writer->offset += wrote;
    }
    writer->buffered = 0;
}

static NEVER_INLINE void put(struct snapshot_writer *writer, const void *bytes, size_t length)
{
    XXH3_64bits_update(&writer->checksum, bytes, length);
    for (struct span rest = {bytes, length}; rest.length > 0;) {
        size_t part = min_u64(rest.length, sizeof writer->buffer - writer->buffered);

        memcpy(writer->buffer + writer->buffered, rest.start, part);
        writer->buffered += part;
        rest = span_tail(rest, part);
        if (writer->buffered == sizeof writer->buffer)
            flush(writer);
    }
}

void snapshot_begin(struct snapshot_writer *writer, int fd, struct snapshot_header header)
{
    memset(writer, 0, sizeof *writer);
    XXH3_64bits_reset(&writer->checksum);
    writer->fd = fd;
    memcpy(header.magic, SNAPSHOT_MAGIC, sizeof header.magic);
    header.version = SNAPSHOT_VERSION;
    put(writer, &header, sizeof header);
}

void snapshot_add(struct snapshot_writer *writer, struct extent extent, const void *bytes)
{
    put(writer, &extent, sizeof extent);
    put(writer, bytes, extent.bytes);
}

bool snapshot_end(struct snapshot_writer *writer)
{
    uint64_t checksum = XXH3_64bits_digest(&writer->checksum);

    put(writer, &checksum, sizeof checksum);
    flush(writer);
    errno = writer->write_errno;
    return writer->write_errno == 0;
}

bool fail_snapshot_damaged(const char *path, const char *how, ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_DAMAGED,
                "snapshot %s %s; restore it from a backup, or move it away to go on without it",
                format_path(path).text, how);
}

static bool check_contents(struct snapshot *snapshot, ratemap_error *error)
{
    struct snapshot_header *header = &snapshot->header;
    size_t length = snapshot->size - sizeof(uint64_t);
    uint64_t checksum;

    memcpy(header, snapshot->bytes, sizeof *header);
    memcpy(&checksum, snapshot->bytes + length, sizeof checksum);
    if (memcmp(header->magic, SNAPSHOT_MAGIC, sizeof header->magic) != 0)
        return fail_snapshot_damaged(snapshot->path, "is damaged, or is not a ratemap snapshot",
                                     error);
    if (checksum != hash_checksum(snapshot->bytes, length))
        return fail_snapshot_damaged(snapshot->path, "is damaged or truncated", error);
    return header->version == SNAPSHOT_VERSION ||
           fail(error, RATEMAP_ERR_VERSION,
                "snapshot %s was written by a newer version; upgrade ratemap",
                format_path(snapshot->path).text);
}

static bool map_file(struct snapshot *snapshot, int fd, ratemap_error *error)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno(error, "read snapshot", snapshot->path);
    if (!S_ISREG(status.st_mode) ||
        (size_t)status.st_size < sizeof snapshot->header + sizeof(uint64_t))
        return fail_snapshot_damaged(snapshot->path, "is damaged, or is not a ratemap snapshot",
                                     error);

    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(error, "read snapshot", snapshot->path);
    snapshot->bytes = bytes;
    snapshot->size = (size_t)status.st_size;
    return true;
}

bool snapshot_open(struct snapshot *snapshot, const char *path, ratemap_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    *snapshot = (struct snapshot){.path = path};
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "read snapshot", path);

    bool ok = map_file(snapshot, fd, error) && check_contents(snapshot, error);
    close(fd);
    if (!ok)
        snapshot_close(snapshot);
    return ok;
}

void snapshot_close(const struct snapshot *snapshot)
{
    if (snapshot->bytes)
        munmap((void *)snapshot->bytes, snapshot->size);
}

bool snapshot_unpack(const struct snapshot *snapshot, int fd, ratemap_error *error)
{
    uint64_t region_bytes = snapshot->header.region_bytes;
    struct span rest = {snapshot->bytes + sizeof snapshot->header,
                        snapshot->size - sizeof snapshot->header - sizeof(uint64_t)};

    if (ftruncate(fd, (off_t)region_bytes) != 0)
        return fail_errno(error, "load snapshot", snapshot->path);
    while (rest.length > 0) {
        struct extent part = {0, UINT64_MAX};

        if (rest.length >= sizeof part) {
            memcpy(&part, rest.start, sizeof part);
            rest = span_tail(rest, sizeof part);
        }
        if (part.bytes > rest.length || part.offset > subtract_or_zero(region_bytes, part.bytes))
            return fail_snapshot_damaged(snapshot->path, "is damaged", error);
        if (pwrite(fd, rest.start, part.bytes, (off_t)part.offset) != (ssize_t)part.bytes)
            return fail_errno(error, "load snapshot", snapshot->path);
        rest = span_tail(rest, part.bytes);
    }
    return true;
}
