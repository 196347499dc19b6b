#include "replay/gzip_input.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIGNATURE_BYTES 4
#define AHEAD_BYTES     (64 * 1024)
#define GZIP_WINDOW     (16 + MAX_WBITS)

static const struct {
    char signature[SIGNATURE_BYTES + 1];
    const char *fault;
} other_packings[] = {
    {"\x28\xb5\x2f\xfd", "the file is compressed with zstd; pipe it through zstdcat"},
    {"\xfd\x37zX", "the file is compressed with xz; pipe it through xzcat"},
    {"BZh9", "the file is compressed with bzip2; pipe it through bzcat"},
    {"PK\x03\x04", "the file is a zip archive; pipe it through unzip -p"},
};

void input_start(struct input *input, int fd)
{
    memset(input, 0, offsetof(struct input, stored));
    input->fd = fd;
    input->stream.next_in = input->stored;
}

static size_t read_stored(struct input *input, void *bytes, size_t capacity)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, bytes, capacity));

    if (got < 0) {
        input->fault = strerror(errno);
        return 0;
    }
    return (size_t)got;
}

static void detect_packing(struct input *input)
{
    size_t length = 0;

    for (size_t got = 1; got > 0 && length < SIGNATURE_BYTES; length += got)
        got = read_stored(input, input->stored + length, sizeof input->stored - length);
    input->stream.avail_in = (uInt)length;
    input->packing = PACKING_NONE;

    if (length >= 2 && memcmp(input->stored, "\x1f\x8b", 2) == 0) {
        input->packing = PACKING_GZIP;
        if (inflateInit2(&input->stream, GZIP_WINDOW) != Z_OK)
            input->fault = strerror(ENOMEM);
    }
    for (size_t i = 0; i < sizeof other_packings / sizeof *other_packings; i++) {
        if (length >= SIGNATURE_BYTES &&
            memcmp(input->stored, other_packings[i].signature, SIGNATURE_BYTES) == 0)
            input->fault = other_packings[i].fault;
    }
}

static size_t read_plain(struct input *input, char *bytes, size_t capacity)
{
    z_stream *stream = &input->stream;
    size_t length = stream->avail_in < capacity ? stream->avail_in : capacity;

    if (length == 0)
        return read_stored(input, bytes, capacity);
    memcpy(bytes, stream->next_in, length);
    stream->next_in += length;
    stream->avail_in -= (uInt)length;
    return length;
}

/* Members follow each other where files were joined with cat, and zeros may pad the last. */
static void inflate_some(struct input *input)
{
    z_stream *stream = &input->stream;

    if (!input->is_in_member && *stream->next_in == 0) {
        stream->next_in++;
        stream->avail_in--;
        return;
    }

    int status = inflate(stream, Z_NO_FLUSH);
    input->is_in_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(stream);
    else if (status != Z_OK)
        input->fault = "the gzip data is corrupt; to use the readable part, pipe it through zcat";
}

static size_t read_gzip(struct input *input, char *bytes, size_t capacity)
{
    z_stream *stream = &input->stream;

    stream->next_out = (Bytef *)bytes;
    stream->avail_out = (uInt)capacity;
    while (stream->avail_out == capacity && !input->fault) {
        if (stream->avail_in == 0) {
            stream->next_in = input->stored;
            stream->avail_in = (uInt)read_stored(input, input->stored, sizeof input->stored);
        }
        if (stream->avail_in > 0)
            inflate_some(input);
        else if (input->is_in_member && !input->fault)
            input->fault =
                "the gzip data is truncated; to use the readable part, pipe it through zcat";
        else
            break;
    }
    return capacity - stream->avail_out;
}

static bool send_all(int socket, const char *bytes, size_t length)
{
    for (ssize_t sent; length > 0; bytes += sent, length -= (size_t)sent) {
        sent = TEMP_FAILURE_RETRY(send(socket, bytes, length, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
    }
    return true;
}

static void *unpack_ahead(void *context)
{
    struct input *input = context;
    char bytes[AHEAD_BYTES];

    for (size_t length; (length = read_gzip(input, bytes, sizeof bytes)) > 0;) {
        if (!send_all(input->sockets[1], bytes, length))
            input->fault = strerror(errno);
    }
    close(input->sockets[1]);
    return NULL;
}

/* Not on a pipe, where it might wait for ever when it is asked to end. */
static void start_helper(struct input *input)
{
    struct stat status;

    if (fstat(input->fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input->sockets) != 0)
        return;
    input->has_helper = pthread_create(&input->helper, NULL, unpack_ahead, input) == 0;
    if (!input->has_helper) {
        close(input->sockets[0]);
        close(input->sockets[1]);
    }
}

static void end_helper(struct input *input)
{
    close(input->sockets[0]);
    pthread_join(input->helper, NULL);
    input->has_helper = false;
}

static size_t read_from_helper(struct input *input, char *bytes, size_t capacity)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(input->sockets[0], bytes, capacity));
    int cause = errno;

    if (got > 0)
        return (size_t)got;
    end_helper(input);
    if (got < 0)
        input->fault = strerror(cause);
    return 0;
}

size_t input_read(struct input *input, char *bytes, size_t capacity)
{
    if (input->packing == PACKING_UNKNOWN) {
        detect_packing(input);
        if (input->packing == PACKING_GZIP)
            start_helper(input);
    }
    if (input->has_helper)
        return read_from_helper(input, bytes, capacity);
    if (input->fault)
        return 0;
    return (input->packing == PACKING_GZIP ? read_gzip : read_plain)(input, bytes, capacity);
}

uint64_t input_position(const struct input *input)
{
    off_t position = lseek(input->fd, 0, SEEK_CUR);

    return position > 0 ? (uint64_t)position : 0;
}

void input_end(struct input *input)
{
    if (input->has_helper)
        end_helper(input);
    if (input->packing == PACKING_GZIP)
        inflateEnd(&input->stream);
}
