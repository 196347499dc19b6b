#include "replay/gzip_input.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"

#define SIGNATURE_BYTES    4
#define THREAD_CHUNK_BYTES (64 * 1024)
#define GZIP_WINDOW        (16 + MAX_WBITS)

static const struct {
    char signature[SIGNATURE_BYTES + 1];
    const char *error;
} unsupported_formats[] = {
    {"\x28\xb5\x2f\xfd", "the file is compressed with zstd; pipe it through zstdcat"},
    {"\xfd\x37zX", "the file is compressed with xz; pipe it through xzcat"},
    {"BZh9", "the file is compressed with bzip2; pipe it through bzcat"},
    {"PK\x03\x04", "the file is a zip archive; pipe it through unzip -p"},
};

void input_init(struct input *input, int fd)
{
    memset(input, 0, offsetof(struct input, raw));
    input->fd = fd;
    input->stream.next_in = input->raw;
}

static ssize_t read_retrying(int fd, void *bytes, size_t capacity)
{
    ssize_t got;

    do
        got = read(fd, bytes, capacity);
    while (got < 0 && errno == EINTR);
    return got;
}

static size_t read_raw(struct input *input, void *bytes, size_t capacity)
{
    ssize_t got = read_retrying(input->fd, bytes, capacity);

    if (got < 0)
        input->error = strerror(errno);
    return got < 0 ? 0 : (size_t)got;
}

static void detect_compression(struct input *input)
{
    size_t length = 0;

    for (size_t got = 1; got > 0 && length < SIGNATURE_BYTES; length += got)
        got = read_raw(input, input->raw + length, sizeof input->raw - length);
    input->stream.avail_in = (uInt)length;
    input->compression = COMPRESSION_NONE;

    if (length >= 2 && memcmp(input->raw, "\x1f\x8b", 2) == 0) {
        input->compression = COMPRESSION_GZIP;
        if (inflateInit2(&input->stream, GZIP_WINDOW) != Z_OK)
            input->error = strerror(ENOMEM);
    }
    for (size_t i = 0; i < COUNT_OF(unsupported_formats); i++) {
        if (length >= SIGNATURE_BYTES &&
            memcmp(input->raw, unsupported_formats[i].signature, SIGNATURE_BYTES) == 0)
            input->error = unsupported_formats[i].error;
    }
}

static size_t read_plain(struct input *input, char *bytes, size_t capacity)
{
    z_stream *stream = &input->stream;
    size_t length = stream->avail_in < capacity ? stream->avail_in : capacity;

    if (length == 0)
        return read_raw(input, bytes, capacity);
    memcpy(bytes, stream->next_in, length);
    stream->next_in += length;
    stream->avail_in -= (uInt)length;
    return length;
}

/* Files joined with cat have several gzip members, and zeros may pad the last one. */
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
        input->error = "the gzip data is corrupt; to use the readable part, pipe it through zcat";
}

static size_t read_gzip(struct input *input, char *bytes, size_t capacity)
{
    z_stream *stream = &input->stream;

    stream->next_out = (Bytef *)bytes;
    stream->avail_out = (uInt)capacity;
    while (stream->avail_out == capacity && !input->error) {
        if (stream->avail_in == 0) {
            stream->next_in = input->raw;
            stream->avail_in = (uInt)read_raw(input, input->raw, sizeof input->raw);
        }
        if (stream->avail_in > 0)
            inflate_some(input);
        else if (input->is_in_member && !input->error)
            input->error =
                "the gzip data is truncated; to use the readable part, pipe it through zcat";
        else
            break;
    }
    return capacity - stream->avail_out;
}

static bool send_all(int socket, const char *bytes, size_t length)
{
    for (ssize_t sent; length > 0; bytes += sent, length -= (size_t)sent) {
        do
            sent = send(socket, bytes, length, MSG_NOSIGNAL);
        while (sent < 0 && errno == EINTR);
        if (sent < 0)
            return false;
    }
    return true;
}

static void *decompress_thread(void *context)
{
    struct input *input = context;
    char bytes[THREAD_CHUNK_BYTES];

    for (size_t length; (length = read_gzip(input, bytes, sizeof bytes)) > 0;) {
        if (!send_all(input->sockets[1], bytes, length))
            input->error = strerror(errno);
    }
    close(input->sockets[1]);
    return NULL;
}

/* Only for regular files: on a pipe the thread could block in read() and never be joined. */
static void start_thread(struct input *input)
{
    struct stat status;

    if (fstat(input->fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input->sockets) != 0)
        return;
    input->has_thread = pthread_create(&input->thread, NULL, decompress_thread, input) == 0;
    if (!input->has_thread) {
        close(input->sockets[0]);
        close(input->sockets[1]);
    }
}

static void end_thread(struct input *input)
{
    close(input->sockets[0]);
    pthread_join(input->thread, NULL);
    input->has_thread = false;
}

static size_t read_from_thread(struct input *input, char *bytes, size_t capacity)
{
    ssize_t got = read_retrying(input->sockets[0], bytes, capacity);
    int cause = errno;

    if (got > 0)
        return (size_t)got;
    end_thread(input);
    if (got < 0)
        input->error = strerror(cause);
    return 0;
}

size_t input_read(struct input *input, char *bytes, size_t capacity)
{
    if (input->compression == COMPRESSION_UNKNOWN) {
        detect_compression(input);
        if (input->compression == COMPRESSION_GZIP)
            start_thread(input);
    }
    if (input->has_thread)
        return read_from_thread(input, bytes, capacity);
    if (input->error)
        return 0;
    return (input->compression == COMPRESSION_GZIP ? read_gzip : read_plain)(input, bytes,
                                                                             capacity);
}

uint64_t input_position(const struct input *input)
{
    off_t position = lseek(input->fd, 0, SEEK_CUR);

    return position > 0 ? (uint64_t)position : 0;
}

void input_close(struct input *input)
{
    if (input->has_thread)
        end_thread(input);
    if (input->compression == COMPRESSION_GZIP)
        inflateEnd(&input->stream);
}
